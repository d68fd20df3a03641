// What the warps of a CTA share, and how they split its pieces and add up their sums.
#pragma once

#include "device/block/params.hpp"
#include "device/math/fragments.cuh"
#include "ptx/arithmetic.cuh"
#include "ptx/barrier.cuh"

namespace chord::block {

/// Some adjacent warps that work together.
struct Team {
  int warps;
  int warp;  // this one, among them

  CHORD_DEVICE int threads() const { return 32 * warps; }
  CHORD_DEVICE int thread() const { return 32 * warp + ptx::lane(); }

  /// The last warps have the fewest pieces, so they do the chores.
  CHORD_DEVICE int warps_after() const { return warps - 1 - warp; }
  CHORD_DEVICE bool is_last_warp() const { return warp == warps - 1; }
};

extern __shared__ __align__(kChunkBytes) uint8_t shared_memory[];

struct Cta {
  const Params& params;
  uint32_t memory;  // through ptx::uniform(), or ptxas would read a special register for each use

  template <class T>
  CHORD_DEVICE T* at(int offset) const {
    return reinterpret_cast<T*>(shared_memory + offset);
  }
  CHORD_DEVICE Routes& routes() const { return *at<Routes>(0); }
  CHORD_DEVICE uint32_t address_of(const Rows& rows, int row) const {
    return memory + rows.offset + row * rows.pitch;
  }

  CHORD_DEVICE int tokens() const { return params.tokens.value; }
  CHORD_DEVICE bool has(Dense matrix) const { return params.dense[matrix].units != 0; }

  /// How many of so many units are this CTA's, and which is its `own`-th.
  CHORD_DEVICE int share_of(int units) const { return params.ctas.divide_up(units - blockIdx.x); }
  CHORD_DEVICE int unit(int own) const { return blockIdx.x + own * params.ctas.value; }
};

/// Exact for a dividend under 2^21. Every warp works out its own share while memory waits, and an
/// ordinary division is 25 instructions.
CHORD_DEVICE int quotient(int dividend, int divisor) {
  return static_cast<int>((static_cast<float>(dividend) + 0.5F) *
                          ptx::reciprocal(static_cast<float>(divisor)));
}

/// Each warp of a team takes a run of the pieces of the CTA's sums, and leaves its part of each sum in a slot
/// of its own: [token][quad] float4. Sum s of warp w has slot s + w.
template <int kQuads>
class Split {
 public:
  CHORD_DEVICE Split(const Cta& cta, Team team, int offset, int sums, int pieces_of_each)
      : slots_(cta.at<float4>(offset)),
        team_(team),
        tokens_(cta.params.tokens),
        sums_(sums),
        length_(pieces_of_each),
        run_(quotient(sums * pieces_of_each + team.warps - 1, team.warps)) {}

  /// This warp's run.
  CHORD_DEVICE int first() const { return team_.warp * run_; }
  CHORD_DEVICE int count() const { return min(run_, sums_ * length_ - first()); }

  CHORD_DEVICE float4* slot(int sum) const { return slots_ + (sum + team_.warp) * tokens_.value * kQuads; }

  /// After a barrier. The warps' parts are added in their order, so the bits repeat.
  CHORD_DEVICE float4 total(int sum, int token, int quad) const {
    constexpr int kBatch = 4;
    float4 total{};
    if (run_ == 0) return total;
    const int first = quotient(sum * length_, run_), stride = tokens_.value * kQuads;
    int part = (sum + first) * stride + token * kQuads + quad;
#pragma unroll 1
    for (int left = quotient((sum + 1) * length_ - 1, run_) + 1 - first; left > 0; left -= kBatch) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i, part += stride) {
        if (i < left) total += slots_[part];
      }
    }
    return total;
  }

  /// Spreads `body(sum, token, quad)` over the team's threads.
  template <class Body>
  CHORD_DEVICE void for_each_quad(Body body) const {
    const uint32_t count = sums_ * tokens_.value * kQuads;
#pragma unroll 1
    for (uint32_t first = 32 * team_.warps_after(); first < count; first += team_.threads()) {
      const uint32_t i = first + ptx::lane();
      const int row = i / kQuads, sum = tokens_.divide(row);
      if (i < count) body(sum, row - sum * tokens_.value, i % kQuads);
      __syncwarp();
    }
  }

 private:
  float4* slots_;
  Team team_;
  const Divisor& tokens_;
  int sums_;
  int length_;
  int run_;
};

}  // namespace chord::block
