#include "qualify/report.hpp"

#include <fmt/format.h>

#include "tables/blocks.hpp"
#include "tables/shards.hpp"

namespace chord {
namespace {

std::filesystem::path place_of(const std::string& card, const Problem& gate_up) {
  check_card(card);
  return std::filesystem::path("reports") / fmt::format("{}-{}.json", card, name_of(gate_up));
}

Json record_of(const Comparison& c) {
  return {{"tokens", c.tokens},
          {"chord_us", in_hundredths(c.chord_us)},
          {"peer", c.peer},
          {"peer_us", in_hundredths(c.peer_us)}};
}

}  // namespace

std::filesystem::path write_report(const Store& store, const Profile& profile, const Card& card,
                                   const std::vector<Comparison>& comparisons) {
  const std::string name = card_of(card.device);
  const Problem gate_up = profile.problem(CHORD_LAYOUT_INDEXED, false);
  const Verdict verdict = verdict_of(comparisons);
  Json head{{"format", kReportFormat}, {"report", name},  {"arch", arch_name(card.arch)},
            {"device", card.device},   {"sms", card.sms}, {"driver", card.driver},
            {"toolkit", card.toolkit}};
  set_problem_fields(head, gate_up);
  head.update({{"kernels", kFormats.at(profile.format).name},
               {"verdict", verdict.text},
               {"wins", verdict.wins},
               {"loses", verdict.loses}});

  Listing times{"times", {}};
  for (const Comparison& c : comparisons) times.items.push_back(record_of(c));
  Listing blocks{"blocks", {}};
  const Table table = store.table(card.arch);
  if (const std::optional<BlockShape> shape = profile.block_shape()) {
    if (const TableBlock* block = find_block(table, name, *shape)) blocks.items.push_back(block->record);
  }
  Listing measurements{"measurements", {}};
  for (const Measurements& m : store.measurements()) {
    if (m.card == name && std::ranges::count(profile.problems(), m.problem) != 0)
      measurements.items.push_back(parse_json(format_measurements(m)));
  }
  std::filesystem::path path = store.folder() / place_of(name, gate_up);
  write_atomically(path, format_listing(head, {times, blocks, measurements}));
  return path;
}

Report::Report(const std::string& text, const Json& document)
    : file_{place_of(text_field(document, "report"), problem_fields(document)), text},
      arch_(parse_arch(text_field(document, "arch"))) {
  // The engines would leave every layer for a copy that lacks these.
  for (const char* key : {"device", "kernels", "verdict"}) std::ignore = text_field(document, key);
  for (const char* key : {"wins", "loses"}) std::ignore = array_field(document, key);
  for (const Json& block : array_field(document, "blocks")) blocks_.push_back(parse_block(block));
}

size_t Report::add_to(const Store& store) const {
  for (const TableBlock& block : blocks_) store.replace_block(arch_, block);
  write_atomically(store.folder() / file_.path, file_.text);
  return blocks_.size();
}

}  // namespace chord
