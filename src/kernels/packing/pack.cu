#include "packing/pack.hpp"

#include <cuda_bf16.h>

#include "packing/layout.hpp"

namespace chord {
namespace {

constexpr int kThreads = 256;
constexpr int kScanBlocks = 2048;

__device__ PackingFaults found_faults;

__device__ float scale_value(uint16_t bits) { return __bfloat162float(__ushort_as_bfloat16(bits)); }

template <class IsFault>
__device__ void find_first(int64_t count, uint64_t* first, IsFault is_fault) {
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kScanBlocks * kThreads) {
    if (is_fault(i)) {
      atomicMin(reinterpret_cast<unsigned long long*>(first), static_cast<unsigned long long>(i));
      return;
    }
  }
}

__global__ void find_packing_faults(UnpackedWeights w, PackingFaults* faults) {
  const int64_t channels = int64_t{w.experts} * w.n;
  find_first(channels * (w.k / w.group_size), &faults->scale,
             [&](int64_t i) { return !(fabsf(scale_value(w.scales[i])) < packed::kScaleLimit); });
  if (!w.two_per_byte) find_first(channels * w.k, &faults->code, [&](int64_t i) { return w.codes[i] > 15; });
}

// One block per brick. Weights past N or K are zero.
__global__ void pack(UnpackedWeights w, uint8_t* destination) {
  const int step = blockIdx.x, brick = blockIdx.y, expert = blockIdx.z;
  const int first_channel = brick * packed::kBrickChannels, first_k = step * packed::kStepK;
  const auto row_of = [&](packed::Position p) {
    const int channel = first_channel + p.channel;
    return int64_t{expert} * w.n + (w.gated ? packed::gated_source_channel(channel, w.n) : channel);
  };
  const auto is_real = [&](packed::Position p) {
    return first_channel + p.channel < w.n && first_k + p.k < w.k;
  };
  uint8_t* out = destination + packed::Extent::of(w.n, w.k).offset(expert, brick, step);

  for (int word = threadIdx.x; word < packed::kBrickCodeBytes / 4; word += kThreads) {
    uint32_t bits = 0;
    for (int nibble = 0; nibble < 8; ++nibble) {
      const packed::Position p = packed::code_position(word, nibble);
      const int64_t at = row_of(p) * w.k + first_k + p.k;
      uint32_t code = packed::kZeroCode;
      if (is_real(p)) code = w.two_per_byte ? w.codes[at / 2] >> at % 2 * 4 & 15 : w.codes[at];
      bits |= code << 4 * nibble;
    }
    reinterpret_cast<uint32_t*>(out)[word] = bits;
  }

  for (int index = threadIdx.x; index < packed::kStepBands * packed::kBandScales; index += kThreads) {
    const packed::Position p = packed::scale_position(index);
    const int64_t at = row_of(p) * (w.k / w.group_size) + (first_k + p.k) / w.group_size;
    const float scale = is_real(p) ? scale_value(w.scales[at]) : 0.0F;
    reinterpret_cast<__nv_bfloat16*>(out + packed::kBrickCodeBytes)[index] =
        __float2bfloat16(scale * (p.channel % 2 == 0 ? packed::kEvenScaleFold : packed::kOddScaleFold));
  }
}

}  // namespace

cudaError_t packing_faults_address(void** address) { return cudaGetSymbolAddress(address, found_faults); }

void launch_find_packing_faults(const UnpackedWeights& weights, PackingFaults* faults, cudaStream_t stream) {
  find_packing_faults<<<kScanBlocks, kThreads, 0, stream>>>(weights, faults);
}

void launch_pack(const UnpackedWeights& weights, uint8_t* destination, cudaStream_t stream) {
  const packed::Extent extent = packed::Extent::of(weights.n, weights.k);
  const dim3 bricks(extent.steps, extent.bricks_per_step(), weights.experts);
  pack<<<bricks, kThreads, 0, stream>>>(weights, destination);
}

}  // namespace chord
