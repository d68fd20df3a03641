#include "tables/replay.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "tables/blocks.hpp"
#include "tables/select.hpp"

namespace chord {
namespace {

// The Hopper card whose balance of memory and arithmetic is nearest to Blackwell's.
constexpr const char* kEstimateBasis = "h200";
constexpr int kEstimateArch = 90;

template <class Select>
void write_from(const Store& from, const Store& to, const Profile& profile, int arch, const std::string& card,
                Select select) {
  const std::vector<Measurements> all = from.measurements();
  std::vector<TableEntry> entries;
  for (const Problem& problem : profile.problems()) {
    const auto found = std::ranges::find_if(
        all, [&](const Measurements& m) { return m.arch == arch && m.card == card && m.problem == problem; });
    if (found == all.end()) {
      refuse("{} has no {} measurements of {} on {}", from.folder().string(), arch_name(arch),
             name_of(problem), card);
    }
    std::ranges::move(select(*found), std::back_inserter(entries));
  }
  to.replace_entries(profile.arch, entries, from.folder() == to.folder());
}

/// A block that `to` has from elsewhere stays.
template <class IsWanted>
size_t replay_blocks(const Store& from, const Store& to, IsWanted is_wanted) {
  size_t count = 0;
  for (const Table& file : from.measured_blocks()) {
    for (const auto& [entry, record] : file.blocks) {
      if (!is_wanted(file.arch, entry)) continue;
      if (from.folder() != to.folder() && find_block(to.table(file.arch), entry.card, entry.shape) != nullptr)
        continue;
      Json selected = record;
      selected["most_tokens"] = winning_tokens(record);
      to.replace_block(file.arch, parse_block(selected), false);
      ++count;
    }
  }
  return count;
}

}  // namespace

size_t replay_all(const Store& from, const Store& to, std::optional<int> only_arch) {
  std::map<int, std::vector<TableEntry>> by_arch;
  for (const Measurements& m : from.measurements()) {
    if (m.arch == only_arch.value_or(m.arch))
      std::ranges::move(select_entries(m), std::back_inserter(by_arch[m.arch]));
  }
  if (by_arch.empty() && from.measured_blocks().empty())
    refuse("{} has no measurements to replay", from.folder().string());
  size_t count = 0;
  for (const auto& [arch, entries] : by_arch) {
    to.replace_entries(arch, entries, from.folder() == to.folder());
    count += entries.size();
  }
  return count + replay_blocks(from, to,
                               [&](int arch, const BlockEntry&) { return arch == only_arch.value_or(arch); });
}

void replay(const Store& from, const Store& to, const Profile& profile) {
  write_from(from, to, profile, profile.arch, profile.card, select_entries);
  replay_blocks(from, to, [&](int /*arch*/, const BlockEntry& entry) {
    return entry.card == profile.card && entry.shape == profile.block_shape();
  });
}

void estimate(const Store& from, const Store& to, const Profile& profile) {
  if (profile.arch == kEstimateArch)
    refuse("--estimate is for other architectures; an {} card borrows another's entries by itself",
           arch_name(kEstimateArch));
  if (profile.card == "h100" || profile.card == kEstimateBasis) {
    refuse("the profile's card, {}, is not {}: copy the profile and set its card, such as b200", profile.card,
           arch_name(profile.arch));
  }
  write_from(from, to, profile, kEstimateArch, kEstimateBasis,
             [&](const Measurements& m) { return estimate_entries(m, profile.card, profile.arch); });
}

}  // namespace chord
