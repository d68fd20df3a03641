// The tuner's own kernels. They share no code with the library's, and run on the default stream.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reference/tolerance.hpp"

namespace chord {

/// Weights as a checkpoint holds them.
struct CheckpointArrays {
  uint32_t* words;
  void* scales;
  float* global_scale;  // one for each channel, or null
  float* bias;          // likewise
  uint8_t* zeros;       // one for each scale, or null
};

/// INT4 for FP8 rows has a faster table for an expert with no -8.
enum class Codes {
  kBothKinds,  // every other expert has none
  kUsual,      // groups of 32 have none, as in Kimi; groups of 128 have all codes
};

/// Random data matters: on zeros, a power-bound card runs faster.
void fill_activations(uint16_t* x, size_t count, uint64_t seed, RowType type = RowType::kBf16);
void fill_weights(const CheckpointArrays& arrays, const Recipe& recipe, const chord_packed& shape,
                  uint64_t seed, Codes codes);

/// Rounds BF16 rows in place, as a layer does before an FP8 GEMM.
void round_through_fp8(uint16_t* x, int rows, int k);

/// Rounds them to `codes` times `scales`. Those are powers of two that differ between rows, so `x` stays
/// exact. `reordered`, if given, gets the codes too.
void make_fp8_rows(uint16_t* x, int rows, int k, uint8_t* codes, float* scales, uint8_t* reordered = nullptr);

constexpr int kReferenceTileRows = 32;

/// Up to 32 output rows of one expert; the rest are -1.
struct ReferenceTile {
  int expert;
  int rows[kReferenceTileRows];
};

struct ReferenceGemm {
  const uint16_t* x;
  CheckpointArrays weights;
  uint16_t* out;
  const ReferenceTile* tiles;
  int tile_count;
  int n;
  int k;
  int top_k;
  Recipe recipe;  // with a gate, out has n / 2 columns
};

/// Plain FP32 arithmetic on the checkpoint's own layout.
void run_reference(const ReferenceGemm& gemm);

/// Each token's weighted sum over those of its rows whose expert is not negative.
void run_reference_sum(const uint16_t* rows, const int* expert_of_row, const float* weights, int tokens,
                       int top_k, int n, RowType type, uint16_t* out);

/// Outputs are filled with this NaN before a check.
constexpr uint8_t kPoisonByte = 0xff;

/// Each row's largest Tolerance::error(). A row whose expert is negative must
/// still be poison.
void compare_rows(const uint16_t* out, const uint16_t* reference, const int* expert_of_row, int rows, int n,
                  Tolerance tolerance, float* errors);

/// Reads `bytes` once, as fast as the card can.
void read_memory(const void* memory, size_t bytes, uint32_t* sink);

}  // namespace chord
