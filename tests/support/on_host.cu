#include <cstring>

#include "api/weight_params.hpp"
#include "epilogue/general.cuh"
#include "gpu/decode.cuh"
#include "on_host.hpp"
#include "packing/bricks.hpp"
#include "rows/activate.cuh"

namespace chord::on_host {
namespace {

GemmParams params_of(const chord_packed& weights) {
  GemmParams p{};
  set_weights(p, weights);
  return p;
}

struct HostWords {
  const uint8_t* memory;

  template <int kCount>
  CHORD_HOST_DEVICE void operator()(uint32_t (&words)[kCount], uint32_t address) const {
    memcpy(words, memory + address, sizeof(words));
  }
};

struct Store {
  const float* sums;
  uint16_t* row;
  int channel;

  template <class Activation>
  CHORD_HOST_DEVICE void operator()(const Activation& activation) const {
    const auto values = activation({sums[0], sums[1]}, {sums[2], sums[3]});
    memcpy(row + channel / Activation::kChannelsPerColumn, &values, sizeof(values));
  }
};

/// The PTX manual's A fragment of m16n8k16: register r has row r % 2 * 8 + lane / 4, and columns from
/// r / 2 * 8 + lane % 4 * 2. The epilogue takes a thread's two rows of slab s for its channels 2 s and 2 s
/// + 1.
template <class Format>
void unpack_band(const uint8_t* brick, int thread, int band, float* first, int row_length) {
  typename Format::Band words;
  words.load(0, 0, thread, band, HostWords{brick});
  for (int slice = 0; slice < packed::kBandK / 16; slice += 2) {
    uint32_t batch[2][packed::kSlabs][4];
    words.unpack(slice, batch);
    for (int i = 0; i < 2 * packed::kSlabs * 4; ++i) {
      const int mma = i / 8, slab = i / 4 % 2, r = i % 4;
      const int channel = thread / 4 * 4 + 2 * slab + r % 2;
      const int k = band * packed::kBandK + (slice + mma) * 16 + r / 2 * 8 + thread % 4 * 2;
      const float2 pair = __bfloat1622float2(as_pair(batch[mma][slab][r]));
      first[channel * row_length + k] = pair.x;
      first[channel * row_length + k + 1] = pair.y;
    }
  }
}

}  // namespace

void pack(const chord_packed& weights, const UnpackedWeights& source) {
  constexpr int kWorkers = 3;
  const GemmParams p = params_of(weights);
  with_format(weights.format, [&](auto format) {
    for (int expert = 0; expert < p.experts; ++expert) {
      for (int i = 0; i < p.extent.expert_bricks() * kWorkers; ++i) {
        pack_brick<decltype(format)>(source, p.slice, expert, i / kWorkers / p.extent.steps,
                                     i / kWorkers % p.extent.steps, static_cast<uint8_t*>(weights.data),
                                     {i % kWorkers, kWorkers});
      }
    }
  });
}

bool holds_scale(int format, uint8_t scale) {
  UnpackedWeights source{};
  source.scales = &scale;
  return format == kMxfp4 ? Mxfp4::holds_scale(source, 0) : Nvfp4::holds_scale(source, 0);
}

std::vector<float> mma_operands(const chord_packed& weights, int expert) {
  const GemmParams p = params_of(weights);
  const int k = p.extent.steps * packed::kStepK;
  const auto unpack = weights.format == kMxfp4 ? unpack_band<Mxfp4> : unpack_band<Nvfp4>;
  std::vector<float> operands(static_cast<size_t>(p.extent.channels()) * k, NAN);
  for (int brick = 0; brick < p.extent.bricks_per_step(); ++brick) {
    for (int step = 0; step < p.extent.steps; ++step) {
      // As WeightStream finds it.
      const uint8_t* from = p.weights +
                            p.extent.index(expert, brick, step) * kFormats[weights.format].brick_bytes +
                            expert * p.slice.tail_bytes;
      float* to = &operands[brick * packed::kBrickChannels * k + step * packed::kStepK];
      for (int i = 0; i < packed::kStepBands * packed::kBrickThreads; ++i)
        unpack(from, i % packed::kBrickThreads, i / packed::kBrickThreads, to, k);
    }
  }
  return operands;
}

float unfold(int format) {
  float factor = 0;
  with_format(format, [&](auto policy) { factor = decltype(policy)::kUnfold; });
  return factor;
}

std::vector<uint16_t> finish_row(const chord_packed& weights, int expert, const std::vector<float>& sums) {
  const GemmParams p = params_of(weights);
  std::vector<uint16_t> row(sums.size());
  with_format(weights.format, [&](auto format) {
    for (int channel = 0; channel < static_cast<int>(sums.size()); channel += packed::kThreadChannels) {
      GeneralEpilogue::with_activation<decltype(format)>(p, expert, channel,
                                                         Store{&sums[channel], row.data(), channel});
    }
  });
  row.resize(p.columns);
  return row;
}

std::vector<uint16_t> map_row(const chord_row_args& args, bool is_plain, const std::vector<uint16_t>& row) {
  std::vector<Chunk> in(row.size() / kChunkValues);
  std::memcpy(static_cast<void*>(in.data()), row.data(), row.size() * sizeof(uint16_t));
  std::vector<uint16_t> out(args.width);
  const int chunks = args.width / kChunkValues;
  for (int i = 0; i < chunks; ++i) {
    const Chunk chunk = is_plain ? PlainRows{}(args, in.data(), i, chunks)
                                 : GeneralRows{Gate::of(args.activation)}(args, in.data(), i, chunks);
    std::memcpy(&out[i * kChunkValues], &chunk, sizeof(chunk));
  }
  return out;
}

float reference_weight(int format, const UnpackedWeights& source, int64_t index) {
  const auto* words = reinterpret_cast<const uint32_t*>(source.codes);
  if (format == kMxfp4) return decoded<kMxfp4>(words, source.scales, index);
  return format == kNvfp4 ? decoded<kNvfp4>(words, source.scales, index)
                          : decoded<kInt4>(words, source.scales, index);
}

}  // namespace chord::on_host
