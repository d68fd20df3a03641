// What the GPU tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "base/error.hpp"
#include "gpu/checks.hpp"
#include "gpu/graph.hpp"
#include "resolver/schedule.hpp"

namespace chord {

/// Skips where no kernel can run, or fails there if CHORD_REQUIRE_GPU is 1.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override;
  static int arch();
};

/// Runs once for each routing encoding.
class EncodingTest : public GpuTest, public testing::WithParamInterface<Encoding> {
 protected:
  static Plan plan_of(const Routing& routing, const PlanOptions& options = {}) {
    return make_plan(routing, GetParam(), options);
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a class name
#define CHORD_FOR_EACH_ENCODING(Suite)                             \
  class Suite : public EncodingTest {};                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(kEncodings), \
                           [](const auto& test) { return name_of(test.param); })
// NOLINTEND(bugprone-macro-parentheses)

/// CTest runs most suites again for each set of general kernels, which it names in CHORD_TEST_KERNELS.
Recipe gate_up_under_test();
inline Recipe bare_under_test() { return gate_up_under_test().bare(); }

/// The least K from this one on that those weights take.
inline int k_from(int k) { return bare_under_test().whole_groups(k); }

/// The warp MMA, which every architecture has, unless those weights lack it.
inline chord_math common_math() {
  return bare_under_test().has_fp8_rows() ? CHORD_MATH_WGMMA : CHORD_MATH_MMA;
}

/// Each compiled kernel at its tallest tile, with stream-K off and on.
std::vector<Schedule> each_kernel(int experts, int format = bare_under_test().format);

Options running(const Schedule& schedule);

/// One call's buffers.
struct Gemm {
  Gemm(const DeviceWeights& weights, const Plan& host_plan) : plan(host_plan), operands(weights, host_plan) {}

  /// Poisons the output first.
  void run(const Options& options = {});

  /// Runs each schedule, and expects the reference's output and clean counters in the workspace.
  void expect_right(const std::vector<Schedule>& schedules, int sm_limit = 0);
  void expect_each_kernel_right() {
    expect_right(each_kernel(plan.host().experts, operands.weights->recipe().format));
  }

  [[nodiscard]] std::string fault() const { return GpuCheck(operands, plan.host()).fault(operands); }
  [[nodiscard]] std::vector<Bits16> output() const { return operands.out.download<Bits16>(); }
  [[nodiscard]] std::vector<Bits16> output_row(int64_t row) const;
  void set_input_row(int64_t row, const std::vector<Bits16>& values) {
    operands.x.upload(values, row * values.size());
    operands.update_rows();
  }

  DevicePlan plan;
  Operands operands;
};

/// Captures the call in a CUDA graph.
Graph captured(const DevicePlan& plan, GemmCall gemm);

}  // namespace chord
