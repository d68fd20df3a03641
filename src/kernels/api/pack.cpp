// The C API's packing calls.
#include "device/packing/pack.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <mutex>

#include "api/buffers.hpp"
#include "api/structs.hpp"
#include "launch/device.hpp"
#include "launch/loading.hpp"
#include "served/models.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

template <class T>
T read_back(const T* from, cudaStream_t stream) {
  T value{};
  check_cuda(cudaMemcpyAsync(&value, from, sizeof(T), cudaMemcpyDeviceToHost, stream),
             "checking the weights");
  check_cuda(cudaStreamSynchronize(stream), "checking the weights");
  return value;
}

/// It allocates nothing, since an engine that is loading a model may hold all the free memory.
PackingFaults find_faults(int format, const UnpackedWeights& weights, cudaStream_t stream) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  void* memory = nullptr;
  check_cuda(packing_faults_address(&memory), "checking the weights");
  auto* faults = static_cast<PackingFaults*>(memory);
  const PackingFaults none;
  check_cuda(cudaMemcpyAsync(faults, &none, sizeof(none), cudaMemcpyHostToDevice, stream),
             "checking the weights");
  launch_find_packing_faults(format, weights, faults, stream);
  check_cuda(cudaGetLastError(), "checking the weights");
  return read_back(faults, stream);
}

std::string position(uint64_t index, uint64_t n, uint64_t row_length) {
  return fmt::format("[{}, {}, {}]", index / row_length / n, index / row_length % n, index % row_length);
}

std::string position(uint64_t index, uint64_t n) { return fmt::format("[{}, {}]", index / n, index % n); }

/// A scale of one byte is shown as that byte.
float scale_as_shown(const FormatInfo& format, const UnpackedWeights& w, uint64_t index,
                     cudaStream_t stream) {
  if (format.scale_bytes() == 1) return read_back(static_cast<const uint8_t*>(w.scales) + index, stream);
  if (format.rows == RowType::kFp16) return read_back(static_cast<const __half*>(w.scales) + index, stream);
  return read_back(static_cast<const __nv_bfloat16*>(w.scales) + index, stream);
}

void refuse_faults(const PackingFaults& faults, int format, const UnpackedWeights& w, cudaStream_t stream) {
  if (faults.code != PackingFaults::kNone) {
    refuse("codes{} is {}, but must be from 0 to 15", position(faults.code, w.n, w.k),
           read_back(w.codes + faults.code, stream));
  }
  if (faults.scale != PackingFaults::kNone) {
    const FormatInfo& info = kFormats.at(format);
    refuse("scales{} is {}, but must be {}", position(faults.scale, w.n, w.k / w.group_size),
           scale_as_shown(info, w, faults.scale, stream), info.scale_rule);
  }
  if (faults.zero != PackingFaults::kNone) {
    refuse("zeros{} is {}, but must be from 0 to 15", position(faults.zero, w.n, w.k / w.group_size),
           read_back(w.zeros + faults.zero, stream));
  }
  if (faults.bias != PackingFaults::kNone) {
    refuse("bias{} is {}, but must be finite", position(faults.bias, w.n),
           read_back(w.bias + faults.bias, stream));
  }
  if (const uint64_t index = faults.global_scale; index != PackingFaults::kNone) {
    refuse("global_scale{} is {}, but must be finite and under 2^64 in size",
           w.global_scale_per_channel ? position(index, w.n) : fmt::format("[{}]", index),
           read_back(w.global_scale + index, stream));
  }
}

/// The source has what these weights need, and nothing that they would lose.
void check_parts(const chord_packed& weights, const chord_source& source) {
  const FormatInfo& info = kFormats.at(weights.format);
  if ((weights.has_bias != 0) != (source.bias != nullptr))
    refuse("give source.bias and set weights.has_bias, or do neither");
  if (info.has_global_scale != (source.global_scale != nullptr))
    refuse("{} {} global_scale", info.description, info.has_global_scale ? "needs a" : "has no");
  if (info.has_zeros != (source.zeros != nullptr))
    refuse("{} {} zeros", info.description, info.has_zeros ? "needs" : "has no");
  if (source.interleaved != 0 && weights.gated == 0) refuse("only gated weights can be interleaved");
}

void pack_weights(const chord_packed& weights, const chord_source& source, cudaStream_t stream) {
  check_weights(weights);
  check_parts(weights, source);
  const auto format = static_cast<int>(weights.format);
  const int group_size = source.group_size;
  if (!takes_group(format, group_size))
    refuse("group_size is {}, but must be one of {}", group_size, groups_of(format));
  const bool two_per_byte = source.in_words != 0;
  const void* scales = source.scales;
  Buffer codes = two_per_byte ? Buffer{source.codes, 4, "words", 0} : Buffer{source.codes, 1, "codes", 0};
  if (weights.k % group_size != 0) refuse("k is {}, which splits a scale group of {}", weights.k, group_size);
  const int64_t count = int64_t{weights.experts} * weights.n * weights.k;
  codes.bytes = two_per_byte ? count / 2 : count;
  const Buffer data{weights.data, 16, "weights.data", packed_bytes(weights)};
  const int scale_bytes = kFormats.at(format).scale_bytes();
  const int64_t channels = count / weights.k;
  const bool per_channel = source.global_scale_per_channel != 0;
  const std::initializer_list<Buffer> inputs{
      codes,
      {scales, scale_bytes, "scales", scale_bytes * count / group_size},
      {source.zeros, 1, "zeros", count / group_size, true},
      {source.bias, 4, "bias", 4 * channels, true},
      {source.global_scale, 4, "global_scale", 4 * (per_channel ? channels : weights.experts), true}};
  check_pointers({data});
  check_pointers(inputs);
  check_apart(data, inputs);
  const Device& device = current_device();
  check_residence({data}, device.ordinal);
  check_residence(inputs, device.ordinal);
  load_kernel_set(kernel_set_for(weights), device.target.arch);

  const UnpackedWeights unpacked{.codes = static_cast<const uint8_t*>(codes.pointer),
                                 .scales = scales,
                                 .two_per_byte = two_per_byte,
                                 .experts = weights.experts,
                                 .n = weights.n,
                                 .k = weights.k,
                                 .group_size = group_size,
                                 .gated = weights.gated != 0,
                                 .interleaved = source.interleaved != 0,
                                 .bias = source.bias,
                                 .global_scale = source.global_scale,
                                 .global_scale_per_channel = per_channel,
                                 .zeros = source.zeros};
  const PackingFaults faults = find_faults(format, unpacked, stream);
  refuse_faults(faults, format, unpacked, stream);
  if (source.rounded_groups != nullptr) {
    *source.rounded_groups = static_cast<int64_t>(faults.rounded_groups);
  } else if (faults.rounded_groups != 0) {
    refuse("FP8 would round {} groups of these weights: give source.rounded_groups to accept that",
           faults.rounded_groups);
  }
  launch_pack(format, unpacked, static_cast<uint8_t*>(weights.data), stream);
  check_cuda(cudaGetLastError(), "packing the weights");
}

}  // namespace
}  // namespace chord

chord_status chord_packed_size(const chord_packed* weights, size_t* bytes) {
  return chord::guarded([&] {
    const chord_packed shape = chord::accept(weights, "weights");
    chord::problem_of(CHORD_LAYOUT_INDEXED, shape);
    chord::require(bytes, "bytes") = chord::packed_bytes(shape);
  });
}

chord_status chord_pack(const chord_packed* weights, const chord_source* source, chord_stream stream) {
  return chord::guarded([&] {
    chord::pack_weights(chord::accept(weights, "weights"), chord::accept(source, "source"), stream);
  });
}
