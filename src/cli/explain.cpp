#include "tables/explain.hpp"

#include <array>
#include <cstdlib>

#include "base/error.hpp"
#include "commands.hpp"
#include "deployment.hpp"
#include "locations.hpp"
#include "resolver/environment.hpp"
#include "resolver/heuristic.hpp"
#include "tables/blocks.hpp"

namespace chord::cli {
namespace {

struct ExplainFlags {
  std::string profile;
  ModelOptions model;
  std::string layout = "indexed";
  std::string card;
  std::string arch;
  std::string tables;
  int tokens = 0;
  int sms = 0;
};

struct KnownCard {
  std::string_view name;
  int arch;
  int sms;
};

/// Of two whose names start a card's, the earlier counts.
constexpr std::array<KnownCard, 13> kKnownCards{{
    {"h20", 90, 78},
    {"h100-pcie", 90, 114},
    {"h100", 90, 132},
    {"h200", 90, 132},
    {"h800", 90, 132},
    {"gh200", 90, 132},
    {"b100", 100, 148},
    {"b200", 100, 148},
    {"gb200", 100, 148},
    {"b300", 103, 148},
    {"gb300", 103, 148},
    {"rtx-pro-6000-blackwell", 120, 188},
    {"gb10", 121, 48},
}};

Target target_of(const ExplainFlags& options, const Profile& profile) {
  const std::string usual_card = profile.card.empty() ? "h200" : profile.card;
  const std::string card = options.card.empty() ? usual_card : card_of(options.card);
  const auto* known = std::ranges::find_if(
      kKnownCards, [&](const KnownCard& k) { return (card + '-').starts_with(std::string(k.name) + '-'); });
  const bool is_known = known != kKnownCards.end();
  const int usual_sms = is_known ? known->sms : kUsualSms;
  const int sms = options.sms > 0 ? options.sms : usual_sms;
  if (!options.arch.empty()) return {parse_arch(options.arch), card, sms};
  if (card == usual_card) return {profile.arch, card, sms};
  if (!is_known) refuse("chord does not know the card '{}'. Say which architecture it has with --arch", card);
  return {known->arch, card, sms};
}

ExitCode run(const ExplainFlags& options) {
  const Profile profile = options.model.profile(options.profile);
  const Target target = target_of(options, profile);
  std::vector<Store> stores{tables_to_read(options.tables), own_tables()};
  if (!environment().tables.empty()) stores.insert(stores.begin(), Store(std::getenv("CHORD_TABLES")));
  std::vector<NamedTable> tables;
  tables.reserve(stores.size());
  for (const Store& store : stores)
    tables.push_back({table_path(store.folder(), target.arch), store.table(target.arch)});

  if (options.layout == "block") {
    const BlockShape shape = profile.required_block();
    fmt::print("{} tokens on {}, {}\n{}", options.tokens, target.card, name_of(shape),
               explain_block(tables, target, shape, options.tokens));
    return kSuccess;
  }
  const chord_layout layout = parse_layout(options.layout);
  const int64_t rows = profile.draw(Traffic::kUniform, options.tokens, 0).expected_rows();
  fmt::print("{} tokens give {} local rows on {}.\n", options.tokens, rows, target.card);
  for (const bool down : {false, true}) {
    const Problem problem = profile.problem(layout, down);
    fmt::print("{}, {}\n{}", down ? "down" : "gate_up", name_of(problem),
               explain(tables, target, environment().pins, problem, rows));
  }
  return kSuccess;
}

}  // namespace

Action explain_command(CLI::App& command) {
  const auto o = std::make_shared<ExplainFlags>();
  command.add_option("--profile", o->profile, kProfileHelp);
  o->model.add_to(command);
  command.add_option("--layout", o->layout, "indexed (the default), contiguous, masked, layer or block");
  command.add_option("--tokens", o->tokens, "The tokens that the GPU sees, local or not")
      ->required()
      ->check(CLI::Range(1, kMaxTokens));
  command.add_option("--card", o->card, "Such as h100-pcie (default: the profile's, or h200)");
  command.add_option("--arch", o->arch, "Such as sm120, for a card that chord does not know");
  command.add_option("--sms", o->sms, "Likewise for its SMs, which the heuristic goes by (default: 132)")
      ->check(CLI::Range(1, 1024));
  command.add_option("--tables", o->tables, kTablesHelp);
  return [o] { return run(*o); };
}

}  // namespace chord::cli
