// Times the schedules that the library resolves, beside the card's floor.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <ostream>

#include "bench/layer_bench.hpp"
#include "bench/peer.hpp"
#include "gpu/gpu_backend.hpp"
#include "profile/bench_case.hpp"

namespace chord {

struct BenchOptions {
  double seconds = 1;                // for each projection
  bool sweep = false;                // also try the whole search space
  std::optional<Schedule> schedule;  // in place of the resolver's
  bool untuned = false;              // also time the heuristic's schedule
};

/// The fastest schedule of the whole space, and the chosen one's time over its time in the same race.
struct Regret {
  Schedule best{};
  double ratio = 1;
};

/// What would run if there were no table.
struct Untuned {
  Schedule schedule{};
  Timing time;
};

struct ProjectionResult {
  std::string name;
  Problem problem{};
  Schedule schedule{};
  std::string origin;
  Work work;
  Timing time;
  double floor_us = 0;
  std::optional<Regret> regret;
  std::vector<PeerResult> peers;  // as BenchReport::peers
  std::optional<Untuned> untuned{};
};

struct CaseResult {
  std::string profile;
  BenchCase bench_case;
  Traffic traffic = Traffic::kUniform;
  int64_t rows = 0;
  std::vector<ProjectionResult> projections;  // of a layer: its two GEMMs, bare and indexed
  std::optional<LayerResult> layer{};

  [[nodiscard]] int format() const { return projections.at(0).problem.format; }
  [[nodiscard]] double gemms_us() const;
  [[nodiscard]] double us() const { return layer ? layer->fused.us : gemms_us(); }
  [[nodiscard]] double floor_us() const;
  [[nodiscard]] double untuned_us() const;  // beside us(); 0 if it was not timed
  [[nodiscard]] double peer_us(size_t peer) const;
};

struct PeerVersion {
  PeerKind kind;
  std::string version;
};

struct BenchReport {
  Card card;
  double tflops = 0;  // of cuBLAS in BF16
  double seconds = 0;
  std::vector<PeerVersion> peers;
  std::vector<CaseResult> cases;
  std::map<RowType, double> other_tflops{};  // in the other types that cases have
};

class Bench {
 public:
  Bench(const BenchOptions& options, std::deque<Peer>& peers);

  /// Throws if an output is wrong: a wrong kernel gets no time.
  const CaseResult& run(const Profile& profile, const BenchCase& bench_case, const Draw& draw);

  [[nodiscard]] const BenchReport& report() const { return report_; }

 private:
  ProjectionResult run(const Scenario& scenario, bool untuned);
  Contender checked(const Schedule& schedule, const Problem& problem);
  Regret regret_of(const Schedule& chosen, const Scenario& scenario);

  BenchOptions options_;
  std::deque<Peer>* peers_;
  GpuBackend backend_;
  BenchReport report_;
};

}  // namespace chord
