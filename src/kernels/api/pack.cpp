// The C API's packing calls.
#include "packing/pack.hpp"

#include <bit>
#include <mutex>

#include "api/arguments.hpp"
#include "api/device.hpp"
#include "packing/layout.hpp"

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
PackingFaults find_faults(const UnpackedWeights& weights, cudaStream_t stream) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  void* memory = nullptr;
  check_cuda(packing_faults_address(&memory), "checking the weights");
  auto* faults = static_cast<PackingFaults*>(memory);
  const PackingFaults none;
  check_cuda(cudaMemcpyAsync(faults, &none, sizeof(none), cudaMemcpyHostToDevice, stream),
             "checking the weights");
  launch_find_packing_faults(weights, faults, stream);
  check_cuda(cudaGetLastError(), "checking the weights");
  return read_back(faults, stream);
}

std::string position(uint64_t index, uint64_t n, uint64_t row_length) {
  return fmt::format("[{}, {}, {}]", index / row_length / n, index / row_length % n, index % row_length);
}

void check_values(const UnpackedWeights& w, cudaStream_t stream) {
  const PackingFaults faults = find_faults(w, stream);
  if (faults.code != PackingFaults::kNone) {
    refuse("codes{} is {}, but must be from 0 to 15", position(faults.code, w.n, w.k),
           read_back(w.codes + faults.code, stream));
  }
  if (faults.scale != PackingFaults::kNone) {
    const uint32_t bits = read_back(w.scales + faults.scale, stream);
    refuse("scales{} is {}, but must be finite and under 2^27 in size",
           position(faults.scale, w.n, w.k / w.group_size), std::bit_cast<float>(bits << 16));
  }
}

void pack(const chord_weights& weights, Buffer codes, bool two_per_byte, const void* scales, int group_size,
          cudaStream_t stream) {
  check_weights(weights);
  if (group_size != 32 && group_size != 64 && group_size != 128) {
    refuse("group_size is {}, but must be 32, 64 or 128", group_size);
  }
  if (weights.k % group_size != 0) refuse("k is {}, which splits a scale group of {}", weights.k, group_size);
  const int64_t count = int64_t{weights.experts} * weights.n * weights.k;
  codes.bytes = two_per_byte ? count / 2 : count;
  const Buffer data{weights.data, 16, "weights.data", packed_bytes(weights)};
  const Buffer scale_buffer{scales, 2, "scales", 2 * count / group_size};
  const std::initializer_list<Buffer> buffers{data, codes, scale_buffer};
  check_pointers(buffers);
  check_apart(data, {codes, scale_buffer});
  check_residence(buffers, current_device().ordinal);

  const UnpackedWeights unpacked{.codes = static_cast<const uint8_t*>(codes.pointer),
                                 .scales = static_cast<const uint16_t*>(scales),
                                 .two_per_byte = two_per_byte,
                                 .experts = weights.experts,
                                 .n = weights.n,
                                 .k = weights.k,
                                 .group_size = group_size,
                                 .gated = weights.gated != 0};
  check_values(unpacked, stream);
  launch_pack(unpacked, static_cast<uint8_t*>(weights.data), stream);
  check_cuda(cudaGetLastError(), "packing the weights");
}

}  // namespace
}  // namespace chord

using chord::guarded;
using chord::require;

chord_status chord_packed_bytes(int32_t experts, int32_t n, int32_t k, size_t* bytes) {
  return guarded([&] {
    chord::check_shape(experts, n, k);
    require(bytes, "bytes") = experts * chord::packed::Extent::of(n, k).expert_bytes();
  });
}

chord_status chord_pack_codes(const chord_weights* weights, const uint8_t* codes, const void* scales,
                              int32_t group_size, chord_stream stream) {
  return guarded([&] {
    chord::pack(require(weights, "weights"), {codes, 1, "codes", 0}, false, scales, group_size, stream);
  });
}

chord_status chord_pack_words(const chord_weights* weights, const int32_t* words, const void* scales,
                              int32_t group_size, chord_stream stream) {
  return guarded([&] {
    chord::pack(require(weights, "weights"), {words, 4, "words", 0}, true, scales, group_size, stream);
  });
}
