#include <iostream>

#include "commands.hpp"
#include "locations.hpp"
#include "qualify/report.hpp"
#include "tables/shards.hpp"

namespace chord::cli {
namespace {

struct MergeFlags {
  std::vector<std::string> files;
  std::string tables;
};

ExitCode run(const MergeFlags& options) {
  std::vector<std::filesystem::path> paths(options.files.begin(), options.files.end());
  std::vector<Table> blocks;
  for (const std::filesystem::path& path : paths) {
    if (names_a_block(path)) blocks.push_back(read_table_file(path));
  }
  std::erase_if(paths, names_a_block);
  std::vector<Report> reports;
  const std::vector<Measurements> all = merge_files(
      paths, std::cerr,
      [&](const std::string& text, const Json& document) { reports.emplace_back(text, document); });
  const Store store = tables_to_write(options.tables);
  for (const Unplaced& point : store.add(all)) std::cerr << point.notice();
  size_t points = 0;
  for (const Measurements& m : all) points += m.points.size();
  for (const Table& file : blocks) {
    for (const TableBlock& block : file.blocks) store.replace_block(file.arch, block);
    points += file.blocks.size();
  }
  for (const Report& report : reports) points += report.add_to(store);
  fmt::print("Merged {} points into {}.\n", points, store.folder().string());
  return kSuccess;
}

}  // namespace

Action merge_command(CLI::App& command) {
  const auto o = std::make_shared<MergeFlags>();
  command
      .add_option("files", o->files,
                  "Shards from chord tune --shard, reports from chord qualify, or measurement files")
      ->required();
  command.add_option("--tables", o->tables, kTablesHelp);
  return [o] { return run(*o); };
}

}  // namespace chord::cli
