// The tuner's checks and timings, on real kernels.
#include <sstream>

#include "gpu/gpu_backend.hpp"
#include "gpu/kernels.hpp"
#include "gpu/nvml.hpp"
#include "harness.hpp"
#include "resolver/heuristic.hpp"
#include "search/tune.hpp"
#include "support/files.hpp"
#include "tables/store.hpp"
#include "verify/kernel_checks.hpp"
#include "worker/worker.hpp"

namespace chord {
namespace {

using testing::HasSubstr;

using Tuner = GpuTest;
using Checks = GpuTest;

Schedule honest() { return {common_math(), 32, 256, 2, 1, 1, 0, 1}; }
Schedule cheating() { return {common_math(), 32, 256, 3, 1, 1, 0, 1}; }
Problem long_problem() { return {CHORD_LAYOUT_INDEXED, 4, 512, 7168, bare_under_test().format}; }

std::string faulty_worker() {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("chord_faulty_worker");
}

/// The cheating schedule leaves out the last 32 of K.
void launch_with_a_cheat(const Operands& operands, const DevicePlan& plan, const Schedule& schedule) {
  if (schedule != cheating()) return launch_schedule(operands, plan, schedule);
  const bool is_fp8 = operands.weights->recipe().has_fp8_rows();
  const size_t value_bytes = is_fp8 ? 1 : 2;
  const size_t k = operands.weights->packed().k;
  std::vector<uint8_t> x = operands.rows().download<uint8_t>();
  for (size_t i = 0; i < x.size(); ++i) x[i] = i / value_bytes % k < k - 32 ? x[i] : 0;
  const DeviceBuffer short_x(x);
  GemmCall call = operands.gemm(running(schedule));
  call.x = short_x.data();
  check(plan.call(call));
  check_cuda(cudaDeviceSynchronize(), "running the cheat");
}

TEST_F(Checks, ACandidateThatSkipsItsLastGroupIsNotTimed) {
  GpuBackend backend(launch_with_a_cheat);
  backend.load({long_problem(), false, {{Traffic::kUniform, 3, 2, 4, 4, 1}}});
  const Trial cheat = backend.try_candidate(cheating());
  EXPECT_THAT(cheat.rejection, HasSubstr("6 of 6 rows are wrong"));
  EXPECT_TRUE(cheat.us.empty());
  EXPECT_EQ(backend.try_candidate(honest()).rejection, "");
}

TEST_F(Tuner, KernelsThatFaultHangOrExceedSharedMemoryCostOnlyThemselves) {
  const Scratch scratch;
  WorkerBackend worker({faulty_worker()}, std::chrono::seconds(2));
  const Profile profile{"test", "", arch(), 4, 2, 1024, 256, 1, 1, {CHORD_LAYOUT_INDEXED}, {4}, {}};
  std::ostringstream progress;
  tune({&worker}, profile, scratch.path(), progress);

  const Store store(scratch.path());
  EXPECT_EQ(store.measurements().size(), 2U);
  EXPECT_GE(store.table(arch()).entries.size(), 2U);
  std::vector<std::string> reasons;
  for (const Measurements& m : store.measurements()) {
    for (const TrialResult& trial : m.points.at(0).result.trials) {
      if (!trial.rejection.empty()) reasons.push_back(trial.rejection);
    }
  }
  EXPECT_THAT(reasons, testing::ElementsAre(HasSubstr("illegal memory access"), HasSubstr("hung for 2 s"),
                                            HasSubstr("too much shared memory")));
}

TEST_F(Tuner, ASecondProcessOnTheGpuIsSeen) {
  const Timer keeps_a_context;
  const unsigned alone = read_clocks().processes;
  if (alone == 0) GTEST_SKIP() << "this driver does not list processes";
  WorkerBackend worker({faulty_worker()});
  EXPECT_THAT(sharing_warning(worker.clocks(), alone), HasSubstr("another process"));
}

TEST_F(Checks, VerifyFailsOnATableThatNamesIt) {
  std::ostringstream progress;
  const Findings findings = check_kernels(
      {{"h200", long_problem(), 1, 8, honest(), true}, {"h200", long_problem(), 9, 16, cheating(), true}}, {},
      arch(), progress, launch_with_a_cheat);
  EXPECT_EQ(2 * std::ssize(findings.failures), findings.checks);
  EXPECT_THAT(findings.failures, testing::Each(HasSubstr(name_of(cheating()))));
}

TEST_F(Checks, BothChecksSeeOneWrongValueAndTheGpuCheckAStrayStore) {
  const DeviceWeights weights(2, 512, 256, 1, {bare_under_test().format});
  Gemm gemm(weights, make_plan({2, 1, {0, -1, 1}, 2}, Encoding::kSortedIds));
  const CpuCheck cpu(gemm.operands, gemm.plan.host());
  gemm.run();
  ASSERT_EQ(gemm.fault() + cpu.fault(gemm.operands), "");
  const RowType type = weights.recipe().coding().type;
  const float fault = weights.recipe().has_fp8_rows() ? 0.1F : 0.02F;
  gemm.operands.out.upload(std::vector{to_bits(from_bits(gemm.output_row(2)[511], type) + fault, type)},
                           3 * 512 - 1);
  EXPECT_THAT(gemm.fault(), HasSubstr("row 2"));
  EXPECT_THAT(cpu.fault(gemm.operands), HasSubstr("row 2"));
  gemm.run();
  gemm.operands.out.upload(std::vector<Bits16>{0}, 512 + 7);
  EXPECT_THAT(gemm.fault(), HasSubstr("row 1"));
}

}  // namespace
}  // namespace chord
