// A whole MoE block of a few tokens in one launch: the router's GEMM, top-k, the shared expert, the routed
// experts and their sum. Its CTAs wait for each other, so all must be resident.
#pragma once

#include "device/block/choice.cuh"
#include "device/block/results.cuh"
#include "ptx/grid.cuh"

namespace chord::block {

/// The router's GEMM, and the shared expert's gate_up, which keeps memory busy while the experts are chosen.
template <RowType kType>
CHORD_DEVICE void multiply_dense(const Cta& cta, Team team) {
  const Params& p = cta.params;
  const auto sync = [&] { ptx::wait_named<1>(team.threads()); };
  if (team.is_last_warp()) start_fetching_x(cta);
  Tiles(cta, p.dense[kRouter]).warm(team);
  // With given logits, the choice is what the CTA waits for, so the blanking falls to these warps.
  if (team.warp == 0 && !cta.has(kRouter)) blank_exchange(p);
  DensePass<kType> router(cta, team, p.dense[kRouter]);
  sync();
  wait_for_x(cta);
  router.run();
  Tiles(cta, p.dense[kSharedGateUp]).warm(team);  // any earlier, it would delay the router's weights
  if (team.is_last_warp()) wait_until_blank(p);
  sync();
  publish_logits(p, router);
  if (!cta.has(kSharedGateUp)) return;

  DensePass<kType> shared(cta, team, p.dense[kSharedGateUp]);
  sync();
  shared.run();
  sync();
  publish_activations(p, shared);
}

/// Each pass starts to read its weights before it waits for its rows.
template <class Format>
CHORD_DEVICE void multiply_routed(const Cta& cta, Team team) {
  const Params& p = cta.params;
  const Routes& routes = cta.routes();
  const int active = ptx::uniform(routes.active);
  RoutedPass<Format, kGateUp> gate_up(cta, team, active);
  gather<2>(cta, team, p.dense[kSharedDown].rows, [](int) { return true; });
  gate_up.run();
  if (team.warp < min(active, p.routed[kDown].warm_count))
    warm_expert(p.routed[kDown], routes.experts[team.warp]);
  DensePass<Format::kInfo.rows> shared(cta, team, p.dense[kSharedDown]);
  __syncthreads();
  publish_activations(cta, gate_up);
  ptx::let_next_grid_start();
  if (cta.share_of(p.routed[kDown].units.value) == 0) return;

  // The shared expert's down runs while the routes' activations are exchanged.
  shared.run();
  RoutedPass<Format, kDown> down(cta, team, active);
  gather<2>(cta, team, p.routed[kDown].rows, [&](int route) { return routes.is_local[route]; });
  __syncthreads();
  down.run();
  __syncthreads();
  store_outputs(cta, down, shared.split);
}

template <class Format>
__global__ __launch_bounds__(kThreads, 1) void moe_block(const __grid_constant__ Params p) {
  const Cta cta{p, static_cast<uint32_t>(ptx::uniform(ptx::shared_address(shared_memory)))};
  const int warp = ptx::uniform(threadIdx.x / 32), dense_warps = kWarps - cta.tokens();

  // One warp for each token chooses its experts, while the others multiply the dense weights.
  if (warp < dense_warps) {
    multiply_dense<Format::kInfo.rows>(cta, {dense_warps, warp});
  } else {
    Chooser(cta, {cta.tokens(), warp - dense_warps}).run();
#ifdef CHORD_RACECHECK
    // racecheck credits __syncthreads() only to warps that have passed equally many barriers.
    for (int i = 0; i < 2 && cta.has(kSharedGateUp); ++i) ptx::wait_named<2>(32 * cta.tokens());
#endif
  }
  __syncthreads();
  if (warp == kWarps - 1) leave_blanking(p);
  multiply_routed<Format>(cta, {kWarps, warp});
}

}  // namespace chord::block
