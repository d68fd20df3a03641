#include "harness.hpp"

#include <map>

#include "launch/device.hpp"
#include "launch/workspace.hpp"
#include "support/recipes.hpp"

namespace chord {

void GpuTest::SetUp() {
  const chord_status status = guarded(current_device);
  if (status == CHORD_INVALID_SETTING &&
      std::string_view(chord_last_error()).find("asks for more") != std::string::npos)
    GTEST_SKIP() << chord_last_error();
  if (status == CHORD_UNSUPPORTED_DEVICE) {
    const char* required = std::getenv("CHORD_REQUIRE_GPU");
    if (required != nullptr && std::string_view(required) == "1")
      FAIL() << "CHORD_REQUIRE_GPU is set: " << chord_last_error();
    GTEST_SKIP() << chord_last_error();
  }
  if (!format_runs_on(bare_under_test().format, arch()))
    GTEST_SKIP() << "this GPU has no kernels of the format";
  if (std::getenv("CHORD_TEST_NO_GUARDS") != nullptr) DeviceBuffer::disable_guards();
}

int GpuTest::arch() { return current_device().target.arch; }

Recipe gate_up_under_test() {
  const char* name = std::getenv("CHORD_TEST_KERNELS");
  if (name == nullptr) return {.gated = true};
  const std::map<std::string, Recipe> recipes{{"int4", {kInt4, true, kClampedSilu, true, true}},
                                              {"mxfp4", {kMxfp4, true, kLowSitu}},
                                              {"nvfp4", {kNvfp4, true, {}, true}}};
  if (recipes.contains(name)) return recipes.at(name);
  // Without a bias, a chain of layers would sink below FP16's range.
  const int format = format_named(name);
  return {format, true, {}, kFormats.at(format).rows == RowType::kFp16};
}

std::vector<Schedule> each_kernel(int experts, int format) {
  std::vector<Schedule> schedules;
  for (const Variant& v : kVariants) {
    if (!runs_on(v, format, current_device().target.arch)) continue;
    for (const int stream_k : {0, 1}) {
      schedules.push_back(nearest_runnable(
          {v.math, v.max_block_m, v.block_n, kMaxStages, v.ctas_per_sm, 1, stream_k, stream_k},
          {CHORD_LAYOUT_INDEXED, experts, 0, CHORD_MAX_DIMENSION, format}, current_device().target.arch));
    }
  }
  return schedules;
}

Options running(const Schedule& schedule) { return {&schedule}; }

void Gemm::run(const Options& options) {
  poison_output(operands);
  check(plan.call(operands.gemm(options)));
}

void Gemm::expect_right(const std::vector<Schedule>& schedules, int sm_limit) {
  const GpuCheck reference(operands, plan.host());
  const size_t counter_bytes = WorkspaceLayout(current_device().target.sms, 1).partials_offset;
  for (const Schedule& schedule : schedules) {
    Options options = running(schedule);
    options.sm_limit = sm_limit;
    run(options);
    EXPECT_EQ(reference.fault(operands), "") << name_of(schedule);
    EXPECT_TRUE(operands.workspace.download<uint8_t>(0, counter_bytes) == std::vector<uint8_t>(counter_bytes))
        << name_of(schedule) << " left a counter set";
  }
}

std::vector<Bits16> Gemm::output_row(int64_t row) const {
  const size_t n = operands.weights->columns();
  return operands.out.download<Bits16>(row * n, n);
}

Graph captured(const DevicePlan& plan, GemmCall gemm) {
  return Graph([&](cudaStream_t stream) {
    gemm.context.stream = stream;
    check(plan.call(gemm));
  });
}

}  // namespace chord
