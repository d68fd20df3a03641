// The C API's packing calls.
#include "packing/pack.hpp"

#include <bit>
#include <mutex>

#include "api/arguments.hpp"
#include "api/device.hpp"
#include "api/structs.hpp"
#include "api/support.hpp"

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

void check_values(int format, const UnpackedWeights& w, cudaStream_t stream) {
  const PackingFaults faults = find_faults(format, w, stream);
  if (faults.code != PackingFaults::kNone) {
    refuse("codes{} is {}, but must be from 0 to 15", position(faults.code, w.n, w.k),
           read_back(w.codes + faults.code, stream));
  }
  if (faults.scale != PackingFaults::kNone) {
    const uint32_t bits = read_back(static_cast<const uint16_t*>(w.scales) + faults.scale, stream);
    refuse("scales{} is {}, but must be {}", position(faults.scale, w.n, w.k / w.group_size),
           std::bit_cast<float>(bits << 16), kFormats.at(format).scale_rule);
  }
}

void pack_weights(const chord_packed& weights, const chord_source& source, cudaStream_t stream) {
  check_weights(weights);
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
  const Buffer scale_buffer{scales, 2, "scales", 2 * count / group_size};
  const std::initializer_list<Buffer> buffers{data, codes, scale_buffer};
  check_pointers(buffers);
  check_apart(data, {codes, scale_buffer});
  check_residence(buffers, current_device().ordinal);

  const UnpackedWeights unpacked{.codes = static_cast<const uint8_t*>(codes.pointer),
                                 .scales = scales,
                                 .two_per_byte = two_per_byte,
                                 .experts = weights.experts,
                                 .n = weights.n,
                                 .k = weights.k,
                                 .group_size = group_size,
                                 .gated = weights.gated != 0};
  check_values(format, unpacked, stream);
  launch_pack(format, unpacked, static_cast<uint8_t*>(weights.data), stream);
  check_cuda(cudaGetLastError(), "packing the weights");
}

}  // namespace
}  // namespace chord

chord_status chord_packed_size(const chord_packed* weights, size_t* bytes) {
  return chord::guarded([&] {
    const chord::Problem p = chord::problem_of(CHORD_LAYOUT_INDEXED, chord::accept(weights, "weights"));
    chord::require(bytes, "bytes") = p.experts * chord::expert_bytes(p.format, p.n, p.k);
  });
}

chord_status chord_pack(const chord_packed* weights, const chord_source* source, chord_stream stream) {
  return chord::guarded([&] {
    chord::pack_weights(chord::accept(weights, "weights"), chord::accept(source, "source"), stream);
  });
}
