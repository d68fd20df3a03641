// The kernels that are compiled. Everything else in a schedule is a launch argument.
#pragma once

#include <array>

#include "chord/chord.h"
#include "formats/formats.hpp"

namespace chord {

constexpr int kWarpgroupThreads = 128;
constexpr int kRowGroup = 8;        // tiles grow by this many rows, the N of one MMA
constexpr int kFewRegisters = 112;  // the most that a consumer has where four warpgroups of them share an SM

struct Variant {
  chord_math math;
  int block_n;
  int ctas_per_sm;
  int max_block_m;  // the most that the consumers' registers hold
  int consumer_registers;
  int producer_registers;

  [[nodiscard]] constexpr int consumer_warpgroups() const { return block_n / packed::kBrickChannels; }
  [[nodiscard]] constexpr int threads() const { return (1 + consumer_warpgroups()) * kWarpgroupThreads; }
};

inline constexpr std::array<Variant, 7> kVariants{{
    {CHORD_MATH_WGMMA, 128, 2, 128, 208, 48},
    {CHORD_MATH_WGMMA, 256, 1, 184, 232, 40},
    {CHORD_MATH_WGMMA, 256, 2, 56, 104, 32},
    {CHORD_MATH_WGMMA, 512, 1, 64, 112, 32},
    {CHORD_MATH_MMA, 128, 2, 64, 208, 48},
    {CHORD_MATH_MMA, 256, 1, 96, 224, 56},
    {CHORD_MATH_MMA, 256, 2, 32, 104, 32},
}};

/// Hopper's warp MMA has no FP8 at full rate. Only INT4's tables use the warp MMA with the fewest registers.
constexpr bool is_compiled(const Variant& variant, int format) {
  if (variant.math == CHORD_MATH_WGMMA) return true;
  if (kFormats.at(format).rows == RowType::kFp8) return false;
  return variant.consumer_registers > kFewRegisters || format == format_named("int4");
}

/// Where there is WGMMA, the warp MMA wins only at a few rows per expert. So its general kernels, which are
/// many to compile, have no tall tiles there. They split those rows instead.
constexpr int tallest_tile(const Variant& variant, bool general, bool has_wgmma) {
  return general && has_wgmma && variant.math == CHORD_MATH_MMA ? 32 : variant.max_block_m;
}

}  // namespace chord
