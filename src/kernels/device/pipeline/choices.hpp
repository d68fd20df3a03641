// The router's choices, as a layer is given them.
#pragma once

#include <cstdint>

namespace chord {

struct Choices {
  const int32_t* ids32;  // one of these two
  const int64_t* ids64;
  const int32_t* expert_map;  // or null
  int id_count;               // of the map, or else the local experts
  int experts;

#ifdef __CUDACC__
  /// Replaces each route by its local expert, or by -1 if it has none or is `end` or more. The reads of each
  /// stage overlap.
  template <int kCount>
  __device__ __forceinline__ void to_experts(int (&routes)[kCount], int end) const {
    if (ids32 != nullptr) {
      look_up(routes, ids32, end, id_count);
    } else {
      look_up(routes, ids64, end, id_count);
    }
    if (expert_map != nullptr) look_up(routes, expert_map, id_count, experts);
  }

 private:
  template <int kCount, class Value>
  __device__ __forceinline__ static void look_up(int (&indices)[kCount], const Value* table, int size,
                                                 int limit) {
    Value values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      values[i] = indices[i] >= 0 && indices[i] < size ? table[indices[i]] : -1;
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      indices[i] = values[i] >= 0 && values[i] < limit ? static_cast<int>(values[i]) : -1;
  }
#endif
};

}  // namespace chord
