#include <algorithm>
#include <cstring>

#include "device/epilogue/general.cuh"
#include "device/layer/adapt.cuh"
#include "device/packing/bricks.hpp"
#include "device/rows/activate.cuh"
#include "device/rows/quantize.cuh"
#include "gpu/decode.cuh"
#include "on_host.hpp"
#include "served/weights.hpp"

namespace chord::on_host {
namespace {

GemmParams params_of(const chord_packed& weights) {
  GemmParams p{};
  set_weights(p, weights);
  return p;
}

struct HostWords {
  const uint8_t* memory;

  template <class Words>
  CHORD_HOST_DEVICE void operator()(Words& words, uint32_t address) const {
    memcpy(&words, memory + address, sizeof(words));
  }
};

struct Store {
  const float* sums;
  uint16_t* row;
  int channel;

  template <class Activation>
  CHORD_HOST_DEVICE void operator()(const Activation& activation) const {
    if constexpr (std::is_invocable_v<Activation, float2, float2>) {  // only a layer has weighed rows
      const auto values = activation({sums[0], sums[1]}, {sums[2], sums[3]});
      memcpy(row + channel / Activation::kChannelsPerColumn, &values, sizeof(values));
    }
  }
};

template <RowType kType>
float value_in(uint32_t word, int index) {
  if constexpr (kType == RowType::kFp8) return widened<__nv_fp8_e4m3>(word >> 8 * index & 255);
  return widen(word >> 16 * index, kType);
}

/// The PTX manual's A fragment, with v values in a register: register r has row r % 2 * 8 + lane / 4, and
/// columns from (r / 2 * 4 + lane % 4) * v. The epilogue takes a thread's two rows of slab s for its channels
/// 2 s and 2 s + 1.
template <class Format, class Band = typename Format::Band>
void unpack_band(const uint8_t* brick, int thread, int band, float* first, int row_length) {
  if constexpr (kHasFullBand<Format> && std::is_same_v<Band, typename Format::Band>) {
    if (Format::needs_full_band(0, HostWords{brick}))
      return unpack_band<Format, typename Format::FullBand>(brick, thread, band, first, row_length);
  }
  constexpr RowType kType = Format::kInfo.rows;
  constexpr int kValues = 4 / value_bytes(kType), kSliceK = 8 * kValues;
  Band words;
  words.load(0, 0, thread, band, HostWords{brick});
  for (int slice = 0; slice < packed::kBandK / kSliceK; slice += 2) {
    uint32_t batch[2][packed::kSlabs][4];
    words.unpack(slice, batch);
    for (int i = 0; i < 2 * packed::kSlabs * 4; ++i) {
      const int mma = i / 8, slab = i / 4 % 2, r = i % 4;
      const int channel = thread / 4 * 4 + 2 * (kIsSlab<Band> ? band : slab) + r % 2;
      const int first_place =
          kIsSlab<Band> ? i / 4 * kSliceK : band * packed::kBandK + (slice + mma) * kSliceK;
      const int place = first_place + (r / 2 * 4 + thread % 4) * kValues;
      const int k = Format::kInfo.reorders_rows ? packed::reordered_source(place) : place;
      for (int j = 0; j < kValues; ++j)
        first[channel * row_length + k + j] = value_in<kType>(batch[mma][slab][r], j);
    }
  }
}

template <RowType kType>
Chunk map_chunk(const chord_row_args& args, bool is_plain, const Chunk* row, int i, int chunks) {
  return is_plain ? PlainRows<kType>{}(args, row, i, chunks)
                  : GeneralRows<kType>{Gate::of(args.activation)}(args, row, i, chunks);
}

std::vector<Chunk> chunks_of(const std::vector<uint16_t>& row) {
  std::vector<Chunk> chunks(row.size() / kChunkValues);
  std::memcpy(static_cast<void*>(chunks.data()), row.data(), row.size() * sizeof(uint16_t));
  return chunks;
}

template <class Piece>
void quantize_pieces(const QuantizeParams& p, int row) {
  const int pieces = p.width / kPieceValues;
  decltype(Piece{}.bid()) bid = 0;
  for (int i = 0; i < pieces; ++i) bid = std::max(bid, Piece::read(p, row, i).bid());
  p.out_scales[row] = row_scale<Piece>(bid);
  for (int i = 0; i < pieces; ++i) write_codes(p, row, i, Piece::read(p, row, i), 1 / p.out_scales[row]);
}

template <bool kReorders>
void quantize_row(const QuantizeParams& p, int row) {
  (p.group_scales != nullptr ? quantize_pieces<Fp8Piece<kReorders>>
                             : quantize_pieces<Bf16Piece<kReorders>>)(p, row);
}

}  // namespace

void pack(const chord_packed& weights, const UnpackedWeights& source) {
  constexpr int kWorkers = 3;
  const GemmParams p = params_of(weights);
  with_format(weights.format, [&](auto format) {
    for (int expert = 0; expert < p.experts; ++expert) {
      for (int channel = 0; channel < p.extent.channels(); ++channel)
        pack_tail<decltype(format)>(source, p.slice, expert, channel, static_cast<uint8_t*>(weights.data));
      for (int i = 0; i < p.extent.expert_bricks() * kWorkers; ++i) {
        pack_brick<decltype(format)>(source, p.slice, expert, i / kWorkers / p.extent.steps,
                                     i / kWorkers % p.extent.steps, static_cast<uint8_t*>(weights.data),
                                     {i % kWorkers, kWorkers});
      }
    }
  });
}

bool holds_scale(int format, uint16_t scale) {
  UnpackedWeights source{};
  source.scales = &scale;
  bool holds = false;
  with_format(format, [&](auto policy) { holds = decltype(policy)::holds_scale(source, 0); });
  return holds;
}

int rounded_groups(int format, const UnpackedWeights& source, int64_t row) {
  int count = 0;
  with_format(format, [&](auto policy) {
    if constexpr (decltype(policy)::kInfo.rows == RowType::kFp8)
      count = decltype(policy)::rounded_groups(source, row);
  });
  return count;
}

bool needs_full_band(const chord_packed& weights, int expert) {
  const GemmParams p = params_of(weights);
  bool needs = false;
  with_format(weights.format, [&](auto policy) {
    if constexpr (kHasFullBand<decltype(policy)>)
      needs = policy.needs_full_band(0, HostWords{p.weights + expert * p.slice.bytes});
  });
  return needs;
}

std::vector<float> mma_operands(const chord_packed& weights, int expert) {
  const GemmParams p = params_of(weights);
  const int k = p.extent.steps * packed::kStepK;
  auto unpack = &unpack_band<Int4>;
  with_format(weights.format, [&](auto format) { unpack = &unpack_band<decltype(format)>; });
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

float unfold(const chord_packed& weights, int expert, int channel) {
  float factor = 0;
  with_format(weights.format, [&](auto policy) {
    if constexpr (decltype(policy)::kInfo.rows == RowType::kFp8) {
      const GemmParams p = params_of(weights);
      factor = reinterpret_cast<const float*>(p.weights + expert * p.slice.bytes + p.slice.scales)[channel];
    } else {
      factor = decltype(policy)::kUnfold;
    }
  });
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
  const std::vector<Chunk> in = chunks_of(row);
  std::vector<uint16_t> out(args.width);
  const int chunks = args.width / kChunkValues;
  for (int i = 0; i < chunks; ++i) {
    const Chunk chunk = (args.in_fp16 != 0 ? map_chunk<RowType::kFp16>
                                           : map_chunk<RowType::kBf16>)(args, is_plain, in.data(), i, chunks);
    std::memcpy(&out[i * kChunkValues], &chunk, sizeof(chunk));
  }
  return out;
}

std::vector<uint16_t> adapt_row(const AdaptParams& p, const std::vector<uint16_t>& sums,
                                const std::vector<uint16_t>& added) {
  std::vector<uint16_t> out(p.chunks * kChunkValues);
  for (int i = 0; i < p.chunks; ++i) {
    const Chunk chunk = adapted_chunk<RowType::kBf16>(p, chunks_of(sums).data(), chunks_of(added).data(), i);
    std::memcpy(&out[i * kChunkValues], &chunk, sizeof(chunk));
  }
  return out;
}

void quantize(const QuantizeParams& p, bool reorders) {
  for (int row = 0; row < p.rows; ++row) (reorders ? quantize_row<true> : quantize_row<false>)(p, row);
}

float fp8_value(uint8_t code) { return widened<__nv_fp8_e4m3>(code); }

float reference_weight(int format, const UnpackedWeights& source, int64_t index) {
  const ScaleGroup group(Coding::of(kFormats[format]), source.scales, source.zeros,
                         index / source.group_size);
  return group.weight(packed::code_at(source, index));
}

}  // namespace chord::on_host
