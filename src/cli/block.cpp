#include "block.hpp"

#include <numeric>

#include "bench/printers.hpp"
#include "block/race.hpp"
#include "gpu/gpu_backend.hpp"
#include "launch/device.hpp"
#include "results/code_hash.hpp"
#include "tables/measurements.hpp"

namespace chord::cli {

bool take_block(std::vector<std::string>& layouts) { return std::erase(layouts, "block") != 0; }

void tune_block(const Profile& profile, int device, const Store& store) {
  constexpr double kSeconds = 0.06;
  const BlockShape shape = profile.required_block();
  select_device(device);
  const Card card = current_card();
  std::ignore = store.table(card.arch);  // refuses a broken table before the race
  BlockRace race(shape, profile.activation);
  std::vector<BlockTimes> times;
  while (const auto next = race.run(static_cast<int>(times.size()) + 1, kSeconds)) times.push_back(*next);
  const TableBlock block = block_entry(card, shape, times);
  store.replace_block(card.arch, block);
  fmt::print("{} {}: one launch up to {} tokens\n", block.entry.card, name_of(shape),
             block.entry.most_tokens);
}

void bench_blocks(const std::vector<Profile>& profiles, std::vector<int> sizes, double seconds,
                  const std::string& json) {
  if (sizes.empty()) {
    sizes.resize(CHORD_MAX_BLOCK_TOKENS);
    std::iota(sizes.begin(), sizes.end(), 1);
  }
  if (std::ranges::max(sizes) > CHORD_MAX_BLOCK_TOKENS)
    refuse("one launch takes at most {} tokens: time larger sizes with --layout layer",
           CHORD_MAX_BLOCK_TOKENS);
  for (const Profile& profile : profiles) std::ignore = profile.required_block();
  const Card card = current_card();
  fmt::print("{}, driver {}, CUDA {}\n{:<36} {:>13} {:>11} {:>6}  {}\n", card.device, card.driver,
             card.toolkit, "case", "one launch us", "several us", "ratio", "runs in");
  const Json heading{{"device", card.device},
                     {"driver", card.driver},
                     {"toolkit", card.toolkit},
                     {"kernel", block_code_hash(card.arch, 0)},
                     {"seconds", seconds}};
  std::vector<Json> cases;
  for (const Profile& profile : profiles) {
    const BlockShape shape = profile.required_block();
    BlockRace race(shape, profile.activation);
    for (const int tokens : sizes) {
      const std::string label = fmt::format("{} block {}", profile.name, tokens);
      const std::optional<BlockTimes> times = race.run(tokens, seconds);
      if (!times) {
        fmt::print("{:<36} {}\n", label, chord_last_error());
        continue;
      }
      const char* way =
          tokens <= current_device().blocks.most_tokens(shape) ? "one launch" : "several launches";
      fmt::print("{:<36} {:>13.1f} {:>11.1f} {:>6.2f}  {}\n", label, times->one_launch.us, times->several.us,
                 times->one_launch.us / times->several.us, way);
      cases.push_back({{"profile", profile.name},
                       {"block", name_of(shape)},
                       {"size", tokens},
                       {"one_launch", record_of(times->one_launch)},
                       {"several", record_of(times->several)},
                       {"runs_in", way}});
      if (!json.empty()) write_atomically(json, format_listing(heading, "cases", cases));
    }
  }
}

}  // namespace chord::cli
