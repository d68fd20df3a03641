#include <iostream>

#include "commands.hpp"
#include "locations.hpp"
#include "tables/shards.hpp"

namespace chord::cli {
namespace {

struct MergeFlags {
  std::vector<std::string> files;
  std::string tables;
};

ExitCode run(const MergeFlags& options) {
  const std::vector<Measurements> all = merge_files({options.files.begin(), options.files.end()}, std::cerr);
  const Store store = tables_to_write(options.tables);
  for (const Unplaced& point : store.add(all)) std::cerr << point.notice();
  size_t points = 0;
  for (const Measurements& m : all) points += m.points.size();
  fmt::print("Merged {} points into {}.\n", points, store.folder().string());
  return kSuccess;
}

}  // namespace

Action merge_command(CLI::App& command) {
  const auto o = std::make_shared<MergeFlags>();
  command.add_option("files", o->files, "Shards from chord tune --shard, or measurement files")->required();
  command.add_option("--tables", o->tables, kTablesHelp);
  return [o] { return run(*o); };
}

}  // namespace chord::cli
