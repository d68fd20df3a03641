#include "peers.hpp"

#include <iostream>

#include "base/error.hpp"
#include "bench/bench.hpp"
#include "locations.hpp"

namespace chord::cli {
namespace {

std::vector<Comparison> compare(const PeerKind& kind, const Profile& profile, const std::vector<int>& sizes,
                                const std::string& python) {
  constexpr double kSeconds = 0.1;
  std::deque<Peer> peers;
  Peer& peer = peers.emplace_back(kind, std::vector{python, peer_driver(kind.name)});
  const std::string name = fmt::format("{} {}", kind.title, peer.version());
  std::cerr << fmt::format("Comparing with {}\n", name);
  const auto case_of = [](int size) { return BenchCase{CHORD_LAYOUT_INDEXED, "remote", size}; };
  const auto draw = [&](int size) { return draw_of(profile, case_of(size), Traffic::kUniform); };
  std::vector<Scenario> scenarios;
  for (const int size : sizes)
    std::ranges::move(profile.projections(CHORD_LAYOUT_INDEXED, draw(size)), std::back_inserter(scenarios));
  peer.prepare(scenarios);
  Bench bench({kSeconds, false, std::nullopt, false}, peers);
  std::vector<Comparison> comparisons;
  for (const int size : sizes) {
    const CaseResult& result = bench.run(profile, case_of(size), draw(size));
    comparisons.push_back({name, size, result.us(), result.peer_us(0)});
  }
  return comparisons;
}

}  // namespace

void add_python_option(CLI::App& command, std::string& python) {
  python = "python3";
  command.add_option("--python", python, "The Python that has the peers (default: python3)")
      ->envname("CHORD_PYTHON");
}

std::vector<Comparison> compare_with_peers(const Profile& profile, const std::vector<int>& sizes,
                                           const std::string& python) {
  std::vector<Comparison> all;
  for (const PeerKind& kind : kPeers) {
    if (!kind.serves(profile.format)) continue;
    try {
      std::ranges::move(compare(kind, profile, sizes, python), std::back_inserter(all));
    } catch (const Error& error) {
      if (error.status() != CHORD_UNSUPPORTED_DEVICE) throw;
      std::cerr << fmt::format("notice: {}\n", error.what());
    }
  }
  return all;
}

}  // namespace chord::cli
