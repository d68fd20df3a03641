#include "search/tune.hpp"

#include <fmt/ranges.h>

#include <atomic>
#include <deque>
#include <future>
#include <set>

#include "base/error.hpp"
#include "results/code_hash.hpp"
#include "search/journal.hpp"
#include "search/method.hpp"
#include "search/probing.hpp"
#include "search/progress.hpp"
#include "tables/select.hpp"
#include "tables/store.hpp"

namespace chord {
namespace {

Card common_card(const std::vector<Backend*>& backends, const Profile& profile, std::ostream& out) {
  Card card = backends.at(0)->card();
  for (Backend* backend : backends) {
    if (const Card other = backend->card(); other.device != card.device)
      refuse("the devices must be of one kind, but one is a {} and another a {}", card.device, other.device);
  }
  if (card.arch != profile.arch) {
    throw Error(
        CHORD_UNSUPPORTED_DEVICE,
        fmt::format("cannot measure {} on this {}, which is {}; --estimate writes estimated entries instead",
                    arch_name(profile.arch), card.device, arch_name(card.arch)));
  }
  if (!profile.card.empty() && card_of(card.device) != profile.card) {
    out << fmt::format("notice: the profile is for {}, but this is a {}; results are filed under {}\n",
                       profile.card, card.device, card_of(card.device));
  }
  return card;
}

Point point_of(const Task& task, const Card& card, SweepResult result, Coverage coverage) {
  const std::vector<Draw>& draws = task.unseen.draws;
  std::set<int> sizes;
  for (const Draw& draw : draws) sizes.insert(draw.tokens);
  const Draw& first = draws.front();
  const Problem& problem = task.unseen.problem;
  const char* traffic = first.traffic == Traffic::kRecorded ? "recorded" : "uniform and skewed";
  return {
      .rows = task.unseen.rows(),
      .provenance = {{"tokens", first.tokens},
                     {"routing",
                      fmt::format("top {} of {}: {} draws, {}, of {} tokens", first.top_k,
                                  first.total_experts, draws.size(), traffic, fmt::join(sizes, ", "))},
                     {"seed", first.seed},
                     {"device", card.device},
                     {"sms", card.sms},
                     {"driver", card.driver},
                     {"toolkit", card.toolkit},
                     {"kernel", code_hash(card.arch, problem.format, problem.layout == CHORD_LAYOUT_LAYER)}},
      .result = std::move(result),
      .coverage = std::move(coverage)};
}

using Sizes = std::map<Problem, std::vector<int64_t>>;

class Run {
 public:
  /// `sizes` has the rows of each problem's points: those of the whole run, and those in the folder.
  Run(std::vector<Task> tasks, Sizes sizes, const Store& store, const Card& card, bool exhaustive,
      std::ostream& out)
      : tasks_(std::move(tasks)),
        results_(tasks_.size()),
        probes_(tasks_.size()),
        sizes_(std::move(sizes)),
        incumbents_(resolver_over(store.table(card.arch), card_of(card.device), card.sms)),
        card_(card),
        exhaustive_(exhaustive),
        progress_(out, tasks_, card.arch) {}

  /// Each journal has a GPU of its own.
  void work_on(std::deque<Journal>& journals) {
    std::vector<std::future<void>> workers;
    workers.reserve(journals.size());
    for (Journal& journal : journals)
      workers.push_back(std::async(std::launch::async, &Run::work, this, std::ref(journal)));
    for (std::future<void>& worker : workers) worker.get();
  }

  [[nodiscard]] size_t missing() const {
    return std::ranges::count_if(results_, [](const auto& result) { return !result; });
  }

  std::vector<Measurements> finish() {
    progress_.summarise();
    std::vector<Measurements> all;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const Problem& problem = tasks_[i].search.problem;
      if (all.empty() || all.back().problem != problem)
        all.push_back({card_.arch, card_of(card_.device), problem, {}});
      all.back().points.push_back(results_[i].value());
    }
    return all;
  }

  /// Once the results are stored.
  void forget(const Journal& journal) const {
    for (size_t i = 0; i < tasks_.size(); ++i) {
      journal.forget(tasks_[i].search);
      journal.forget(tasks_[i].unseen);
      for (const Scenario& scenario : probes_[i]) journal.forget(scenario);
    }
  }

 private:
  /// Takes tasks until none is left. A journal that is out of time may still hold later ones.
  void work(Journal& journal) {
    try {
      for (size_t i = next_++; i < tasks_.size(); i = next_++)
        results_[i] = measure(journal, tasks_[i], probes_[i]);
    } catch (...) {
      next_ = tasks_.size();
      throw;
    }
  }

  std::optional<Point> measure(Journal& journal, const Task& task, std::vector<Scenario>& probes) try {
    const Scenario& scenario = task.search;
    const size_t before = journal.measured();
    const SweepResult result =
        sweep(journal, task, card_.arch, incumbents_.resolve(scenario.problem, scenario.rows()).schedule,
              exhaustive_);
    if (result.finalists.empty()) {
      progress_.finished(task, result, {}, false);
      journal.forget(task.search);  // the fault is hardly the candidates', so a rerun tries them again
      journal.forget(task.unseen);
      throw Error(CHORD_INTERNAL_ERROR, fmt::format("every candidate failed on {} at {} rows",
                                                    name_of(scenario.problem), scenario.rows()));
    }
    RowRange territory = territory_of(scenario.rows(), sizes_.at(scenario.problem));
    territory.high = std::min(territory.high, std::max(scenario.rows(), task.rows_of(kMostProbeTokens)));
    const Coverage coverage = probe_coverage(journal, task, result, incumbents_, territory, probes);
    const bool resumed = journal.measured() == before;
    progress_.finished(task, result, coverage.schedule, resumed);
    if (!resumed) progress_.check(journal.clocks());
    return point_of(task, card_, result, coverage);
  } catch (const OutOfTime&) {
    return std::nullopt;
  }

  std::vector<Task> tasks_;
  std::vector<std::optional<Point>> results_;
  std::vector<std::vector<Scenario>> probes_;
  Sizes sizes_;
  std::atomic<size_t> next_ = 0;
  Resolver incumbents_;
  Card card_;
  bool exhaustive_;
  Progress progress_;
};

}  // namespace

TuneResult tune(const std::vector<Backend*>& backends, const Profile& profile,
                const std::filesystem::path& tables, std::ostream& out, const TuneOptions& options) {
  const Conditions conditions{code_hash(profile.arch, profile.format, true),
                              common_card(backends, profile, out), method_name()};
  TuneResult result{card_of(conditions.card.device), 0, 0, {}};
  const Store store(tables);
  store.check_writable(conditions.card.arch, result.card, profile.problems());

  std::vector<Task> tasks;
  std::vector<Scenario> whole_run;
  Sizes sizes;
  const Table table = store.table(conditions.card.arch);
  for (const Problem& problem : profile.problems())
    sizes[problem] = sizes_of(entries_of(table, result.card, problem));
  for (Task& task : tuning_tasks(profile, options.trace)) {
    sizes[task.search.problem].push_back(task.search.rows());
    whole_run.push_back(task.search);
    if (!options.shard || options.shard->holds(whole_run.size() - 1)) tasks.push_back(std::move(task));
  }
  std::deque<Journal> journals;
  for (Backend* backend : backends)
    journals.emplace_back(*backend, tables / "journal", conditions, options.out_of_time);
  result.points = tasks.size();

  // Another tuner may change what a point has to beat. That point is then raced again.
  constexpr size_t kMostRuns = 4;
  std::deque<Run> runs;
  std::vector<Unplaced> unplaced;
  do {
    Run& run = runs.emplace_back(tasks, sizes, store, conditions.card, options.exhaustive, out);
    run.work_on(journals);
    if (runs.size() == 1) result.missing = run.missing();
    if (result.missing > 0) return result;
    if (run.missing() > 0) break;
    if (options.shard) {
      // Nodes may differ in their driver.
      const Conditions shared{conditions.kernel, {conditions.card.device, 0, 0, "", ""}, conditions.method};
      result.shard_file = write_shard(tables, fingerprint(shared, whole_run), *options.shard, run.finish());
    } else {
      unplaced = store.add(run.finish());
    }
    std::erase_if(tasks, [&](const Task& task) {
      return std::ranges::count(unplaced, Unplaced{task.search.problem, task.search.rows()}) == 0;
    });
  } while (!tasks.empty() && runs.size() < kMostRuns);
  for (const Unplaced& point : unplaced) out << point.notice();
  for (const Run& run : runs) run.forget(journals.front());
  return result;
}

}  // namespace chord
