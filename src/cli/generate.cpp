#include <iostream>

#include "base/error.hpp"
#include "commands.hpp"
#include "locations.hpp"

namespace chord::cli {
namespace {

struct GenerateFlags {
  std::string tables;
  bool check = false;
};

ExitCode run(const GenerateFlags& options) {
  const Store store = options.check ? tables_to_read(options.tables) : tables_to_write(options.tables);
  if (std::ranges::none_of(kArchs, [&](int arch) { return exists(table_path(store.folder(), arch)); })) {
    refuse("{} holds no table", store.folder().string());
  }
  if (!options.check) store.write_headers();
  const auto stale = store.stale_headers();
  for (const auto& path : stale) std::cerr << fmt::format("{} is stale: run chord generate\n", path.string());
  if (!stale.empty()) return kCheckFailed;
  fmt::print("The headers in {} are up to date.\n", (store.folder() / "generated").string());
  return kSuccess;
}

}  // namespace

Action generate_command(CLI::App& command) {
  const auto o = std::make_shared<GenerateFlags>();
  command.add_option("--tables", o->tables, kTablesHelp);
  command.add_flag("--check", o->check, "Write nothing; fail if a header is stale");
  return [o] { return run(*o); };
}

}  // namespace chord::cli
