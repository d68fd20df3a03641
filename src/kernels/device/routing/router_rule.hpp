// How a router turns a token's logits into routes. chord_router gives the rule in words.
#pragma once

#include <cstdint>

namespace chord {

struct RouterParams {
  const float* logits;  // one of these two, unless the kernel has the router's weights
  const uint16_t* logits_bf16;
  const float* bias;       // or null
  const uint8_t* padding;  // or null
  int32_t* ids;
  float* weights;
  int tokens;
  int experts;
  int top_k;
  float scale;
  bool softmax;
  bool normalizes;

#ifdef __CUDACC__
  __device__ __forceinline__ float logit(int token, int expert) const {
    const int64_t at = int64_t{token} * experts + expert;
    return logits != nullptr ? logits[at] : __uint_as_float(uint32_t{logits_bf16[at]} << 16);
  }
#endif
};

}  // namespace chord
