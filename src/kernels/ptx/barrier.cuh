// mbarriers and named barriers.
#pragma once

#include "ptx/warp.cuh"

namespace chord::ptx {

// racecheck does not credit one lane's arrival to its warp, so a build for it has every lane arrive.
#ifdef CHORD_RACECHECK
constexpr int kArrivalsPerWarp = 32;
#else
constexpr int kArrivalsPerWarp = 1;
#endif

/// A barrier's address in shared memory.
struct Barrier {
  uint32_t address;

  CHORD_DEVICE explicit Barrier(const uint64_t& word) : address(shared_address(&word)) {}

  CHORD_DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  CHORD_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// Counts as kArrivalsPerWarp arrivals.
  CHORD_DEVICE void arrive_as_warp() const {
    __syncwarp();
    if (kArrivalsPerWarp == 32 || lane() == 0) arrive();
  }

  /// Arrives, and holds the phase open until bulk copies have delivered `bytes`.
  CHORD_DEVICE void arrive_expecting(uint32_t bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  /// Arrives once this thread's earlier cp.async copies have landed.
  CHORD_DEVICE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  /// Holds the phase open until they have landed, and does not count as an arrival.
  CHORD_DEVICE void expect_copies() const {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  /// The time hint lets the warp sleep: spinning would spend power that the tensor cores need.
  CHORD_DEVICE void wait(uint32_t parity) const {
    asm volatile(
        "{.reg .pred done;\n"
        "RETRY: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1, 10000000;\n"
        "@!done bra RETRY;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

template <int kId, int kThreads>
CHORD_DEVICE void arrive_named() {
  asm volatile("barrier.arrive %0, %1;" ::"n"(kId), "n"(kThreads) : "memory");
}

template <int kId, int kThreads>
CHORD_DEVICE void wait_named() {
  asm volatile("barrier.sync %0, %1;" ::"n"(kId), "n"(kThreads) : "memory");
}

template <int kId>
CHORD_DEVICE void wait_named(int threads) {
  asm volatile("barrier.sync.aligned %0, %1;" ::"n"(kId), "r"(threads) : "memory");
}

}  // namespace chord::ptx
