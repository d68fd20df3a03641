// Times the schedules that the library resolves, beside the card's floor.
#pragma once

#include <optional>
#include <ostream>

#include "bench/humming.hpp"
#include "bench/layer_bench.hpp"
#include "gpu/gpu_backend.hpp"
#include "workload/bench_case.hpp"

namespace chord {

struct BenchOptions {
  double seconds = 1;                // for each projection
  bool sweep = false;                // also try the whole search space
  std::optional<Schedule> schedule;  // in place of the resolver's
};

/// The fastest schedule of the whole space, and the chosen one's time over its time in the same race.
struct Regret {
  Schedule best{};
  double ratio = 1;
};

struct ProjectionResult {
  std::string name;
  Problem problem{};
  Schedule schedule{};
  std::string origin;
  Work work;
  double us = 0;
  double floor_us = 0;
  std::optional<Regret> regret;
  std::optional<PeerResult> humming;
};

struct CaseResult {
  std::string profile;
  BenchCase bench_case;
  Traffic traffic = Traffic::kUniform;
  int64_t rows = 0;
  std::vector<ProjectionResult> projections;  // of a layer: its two GEMMs, bare and indexed
  std::optional<LayerResult> layer{};

  [[nodiscard]] double gemms_us() const;
  [[nodiscard]] double us() const { return layer ? layer->fused_us : gemms_us(); }
  [[nodiscard]] double floor_us() const;
  [[nodiscard]] double humming_us() const;  // 0 if it was not compared
};

struct BenchReport {
  Card card;
  double tflops = 0;  // of cuBLAS
  double seconds = 0;
  std::string humming_version;  // empty if it was not compared
  std::vector<CaseResult> cases;
};

class Bench {
 public:
  /// `humming` may be null.
  Bench(const BenchOptions& options, Humming* humming);

  /// Throws if an output is wrong: a wrong kernel gets no time.
  const CaseResult& run(const Profile& profile, const BenchCase& bench_case, const Draw& draw);

  [[nodiscard]] const BenchReport& report() const { return report_; }

 private:
  ProjectionResult run(const Scenario& scenario);
  void compare(const Call& call, const Scenario& scenario, ProjectionResult& result);
  Regret regret_of(const Schedule& chosen, const Scenario& scenario);

  BenchOptions options_;
  Humming* humming_;
  GpuBackend backend_;
  BenchReport report_;
};

}  // namespace chord
