// Buffers past 4 GiB.
#include "harness.hpp"
#include "helpers.hpp"

namespace chord {
namespace {

CHORD_FOR_EACH_ENCODING(Large);

/// With every weight 1, row r of the output is k * (r % 7 + 1).
void expect_exact_sums(int experts, int n, int k, const Plan& plan) {
  DeviceWeights weights(experts, n, k, 1);
  weights.words.fill(0x99);
  weights.scales.upload(std::vector(weights.scales.bytes() / sizeof(Bits16), to_bits(1)));
  weights.pack();
  Gemm gemm(weights, plan);
  fill_sevens(gemm.operands.x.data<Bits16>(), plan.input_rows(), k, 1);
  gemm.run();
  const DeviceBuffer wrong(sizeof(unsigned));
  count_unlike_sevens(gemm.operands.out.data<Bits16>(), plan.output_rows(), n, static_cast<float>(k),
                      wrong.data<unsigned>());
  EXPECT_EQ(wrong.download<unsigned>().front(), 0U);
}

// 43008 tokens give each of 384 experts 896 rows, so no encoding has padding.
Routing full_routing() { return draw_routing({Traffic::kBalanced, 43008, 8, 384, 384, 0}); }

TEST_P(Large, Output) {
  expect_exact_sums(384, 7168, 256, plan_of(full_routing(), {.input_per_route = true}));
}

TEST_P(Large, Input) { expect_exact_sums(384, 8, 7168, plan_of(full_routing(), {.input_per_route = true})); }

// Not every format sums exactly, so the reference judges these.
TEST_P(Large, OutputAndInputOfAnyFormat) {
  const Plan plan = plan_of(full_routing(), {.input_per_route = true});
  for (const auto& [n, k] : {std::pair{7168, 256}, std::pair{8, 7168}}) {
    const DeviceWeights weights(384, n, k, 1, bare_under_test());
    Gemm gemm(weights, plan);
    gemm.run();
    EXPECT_EQ(gemm.fault(), "") << n << " x " << k;
  }
}

TEST_F(GpuTest, LargeWeights) {
  const DeviceWeights weights(300, 4096, 7168, 1, bare_under_test());
  std::vector<int> counts(300);
  counts[0] = counts[150] = counts[299] = 3;
  for (const Encoding encoding : kEncodings)
    Gemm(weights, make_plan(routing_of_counts(counts), encoding)).expect_each_kernel_right();
}

}  // namespace
}  // namespace chord
