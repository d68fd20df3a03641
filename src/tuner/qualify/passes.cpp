#include "qualify/passes.hpp"

#include <fmt/ranges.h>

#include <set>

#include "results/code_hash.hpp"
#include "tables/store.hpp"

namespace chord {
namespace {

Profile with_only(Profile profile, const std::vector<int>& sizes) {
  std::erase_if(profile.capture_sizes, [&](int size) { return std::ranges::count(sizes, size) == 0; });
  profile.tokens = sizes;
  return profile;
}

/// With this build's kernels.
bool is_recorded(const Profile& pass, const std::vector<Measurements>& all, const std::string& card) {
  return std::ranges::all_of(tuning_tasks(pass), [&](const Task& task) {
    const Problem& problem = task.search.problem;
    const std::string kernel = code_hash(pass.arch, problem.format, problem.layout == CHORD_LAYOUT_LAYER);
    const auto is_wanted = [&](const Point& point) {
      return point.rows == task.search.rows() && point.provenance.value("kernel", Json()) == kernel;
    };
    return std::ranges::any_of(all, [&](const Measurements& m) {
      return m.card == card && m.problem == problem && std::ranges::any_of(m.points, is_wanted);
    });
  });
}

}  // namespace

std::vector<std::vector<int>> passes_of(const Profile& profile) {
  std::vector<std::vector<int>> passes;
  std::set<int> taken;
  const std::vector<int> sizes = profile.sizes();
  for (const double gap : {4.0, 2.0, 1.4, 1.0}) {
    std::vector<int> pass;
    for (const int size : sizes) {
      const auto is_near = [&](int other) {
        return other == size || std::max(size, other) < gap * std::min(size, other);
      };
      if (std::ranges::any_of(taken, is_near)) continue;
      taken.insert(size);
      pass.push_back(size);
    }
    if (!pass.empty()) passes.push_back(std::move(pass));
  }
  return passes;
}

std::vector<int> tune_in_passes(Backend& backend, const Profile& profile, const std::filesystem::path& tables,
                                std::ostream& out, const TuneOptions& options) {
  const std::string card = card_of(backend.card().device);
  std::set<int> done;
  for (const std::vector<int>& sizes : passes_of(profile)) {
    const Profile pass = with_only(profile, sizes);
    const bool is_done = is_recorded(pass, Store(tables).measurements(), card);
    out << fmt::format("{} {} tokens\n", is_done ? "Already tuned:" : "Tuning", fmt::join(sizes, ", "));
    if (!is_done && tune({&backend}, pass, tables, out, options).missing > 0) break;
    done.insert(sizes.begin(), sizes.end());
  }
  return {done.begin(), done.end()};
}

}  // namespace chord
