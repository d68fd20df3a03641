// The kernel that makes FP8 rows with one scale each.
#pragma once

#include <cstdint>

namespace chord {

/// Each block sends one piece to L2.
struct WarmPieces {
  const uint8_t* first;
  int64_t stride;
  int bytes;
};

/// As chord_quantize_args. A block takes one row at a time, and any grid gives the same result.
struct QuantizeParams {
  static constexpr int kThreads = 128;
  static constexpr int kBlocksPerSm = 12;
  static constexpr int kGroup = 128;  // values that share one of `group_scales`

  const void* x;
  const float* group_scales;  // with them, x is FP8
  void* out;
  float* out_scales;
  const int32_t* masked_m;    // or null
  const int64_t* valid_rows;  // or null; an early start reads it before the earlier grid has ended
  int rows;
  int width;
  int max_m;
  bool beside_earlier_grid = false;  // which then touches none of these, and only has to end first
  WarmPieces next_weights{};
};

template <bool kReorders>
const void* quantize_rows_entry(bool has_groups);
template <>
const void* quantize_rows_entry<false>(bool has_groups);
template <>
const void* quantize_rows_entry<true>(bool has_groups);

inline const void* quantize_rows_entry(bool has_groups, bool reorders) {
  return reorders ? quantize_rows_entry<true>(has_groups) : quantize_rows_entry<false>(has_groups);
}

}  // namespace chord
