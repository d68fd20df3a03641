#include "device/packing/pack.hpp"

#include "device/packing/bricks.hpp"
#include "formats/formats.hpp"

namespace chord {
namespace {

constexpr int kThreads = 256;
constexpr int kScanBlocks = 2048;

__device__ PackingFaults found_faults;

template <class IsFault>
__device__ void find_first(int64_t count, uint64_t* first, IsFault is_fault) {
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kScanBlocks * kThreads) {
    if (is_fault(i)) {
      atomicMin(reinterpret_cast<unsigned long long*>(first), static_cast<unsigned long long>(i));
      return;
    }
  }
}

template <class Format>
__global__ void find_packing_faults(UnpackedWeights w, PackingFaults* faults) {
  const int64_t channels = int64_t{w.experts} * w.n;
  find_first(channels * (w.k / w.group_size), &faults->scale,
             [&](int64_t i) { return !Format::holds_scale(w, i); });
  if (!w.two_per_byte) find_first(channels * w.k, &faults->code, [&](int64_t i) { return w.codes[i] > 15; });
  if (w.zeros != nullptr)
    find_first(channels * (w.k / w.group_size), &faults->zero, [&](int64_t i) { return w.zeros[i] > 15; });
  if (w.bias != nullptr) find_first(channels, &faults->bias, [&](int64_t i) { return !isfinite(w.bias[i]); });
  if (w.global_scale != nullptr) {
    find_first(w.global_scale_per_channel ? channels : w.experts, &faults->global_scale,
               [&](int64_t i) { return !(fabsf(w.global_scale[i]) < kGlobalScaleLimit); });
  }
  if constexpr (Format::kInfo.rows == RowType::kFp8) {
    unsigned long long count = 0;
    for (int64_t row = blockIdx.x * kThreads + threadIdx.x; row < channels; row += kScanBlocks * kThreads)
      count += Format::rounded_groups(w, row);
    if (count != 0) atomicAdd(reinterpret_cast<unsigned long long*>(&faults->rounded_groups), count);
  }
}

// One block per strip.
template <class Format>
__global__ void pack_tails(const __grid_constant__ UnpackedWeights w, packed::Slice slice,
                           uint8_t* destination) {
  pack_tail<Format>(w, slice, blockIdx.y, blockIdx.x * packed::kStripChannels + threadIdx.x, destination);
}

// One block per brick.
template <class Format>
__global__ void pack(const __grid_constant__ UnpackedWeights w, packed::Slice slice, uint8_t* destination) {
  pack_brick<Format>(w, slice, blockIdx.z, blockIdx.y, blockIdx.x, destination,
                     {static_cast<int>(threadIdx.x), kThreads});
}

}  // namespace

cudaError_t packing_faults_address(void** address) { return cudaGetSymbolAddress(address, found_faults); }

void launch_find_packing_faults(int format, const UnpackedWeights& weights, PackingFaults* faults,
                                cudaStream_t stream) {
  with_format(format, [&](auto policy) {
    find_packing_faults<decltype(policy)><<<kScanBlocks, kThreads, 0, stream>>>(weights, faults);
  });
}

void launch_pack(int format, const UnpackedWeights& weights, uint8_t* destination, cudaStream_t stream) {
  const packed::Extent extent = packed::Extent::of(weights.n, weights.k);
  const dim3 bricks(extent.steps, extent.bricks_per_step(), weights.experts);
  const packed::Slice slice = slice_of(format, weights.n, weights.k, weights.bias != nullptr);
  with_format(format, [&](auto policy) {
    if (slice.tail_bytes != 0) {
      pack_tails<decltype(policy)>
          <<<dim3(extent.strips, weights.experts), packed::kStripChannels, 0, stream>>>(weights, slice,
                                                                                        destination);
    }
    pack<decltype(policy)><<<bricks, kThreads, 0, stream>>>(weights, slice, destination);
  });
}

}  // namespace chord
