#include "tables/shards.hpp"

#include <fmt/ranges.h>

#include <map>
#include <regex>
#include <set>

#include "base/error.hpp"
#include "tables/files.hpp"

namespace chord {
namespace {

constexpr int kShardFormat = 1;
constexpr int kMostShards = 9999;

class Merger {
 public:
  void read(const std::filesystem::path& path, const ReportReader& read_report) {
    const std::string text = read_file(path);
    try {
      const Json document = parse_json(text);
      if (document.contains("entries"))
        refuse("it is a table, but only shards, reports and measurements can be merged");
      const bool is_shard = document.contains("shard");
      if (!is_shard && !document.contains("report")) return add(parse_measurements(document), path, false);
      check_format(document, is_shard ? kShardFormat : kReportFormat);
      if (is_shard) {
        const Shard shard = parse_shard(text_field(document, "shard"));
        shards_[{text_field(document, "run"), shard.count}].insert(shard.index);
      } else if (read_report) {
        read_report(text, document);
      }
      for (const Json& part : array_field(document, "measurements"))
        add(parse_measurements(part), path, is_shard);
    } catch (const std::exception& error) {
      refuse("{}: {}", path.string(), error.what());
    }
  }

  std::vector<Measurements> finish(std::ostream& warnings) const {
    for (const auto& [run, present] : shards_) {
      std::vector<int> missing;
      for (int index = 1; index <= run.second; ++index) {
        if (!present.contains(index)) missing.push_back(index);
      }
      if (!missing.empty())
        warnings << fmt::format("warning: of {} shards, these are missing: {}. Their sizes are not updated\n",
                                run.second, fmt::join(missing, ", "));
    }
    std::vector<Measurements> all;
    all.reserve(merged_.size());
    for (const auto& [key, measurements] : merged_) all.push_back(measurements);
    return all;
  }

 private:
  using Key = std::tuple<int, std::string, Problem>;

  void add(const Measurements& m, const std::filesystem::path& path, bool is_shard) {
    const Key key{m.arch, m.card, m.problem};
    Measurements& all = merged_.try_emplace(key, Measurements{m.arch, m.card, m.problem, {}}).first->second;
    if (!m.inherited.empty()) all.inherited = m.inherited;
    std::map<int64_t, std::vector<Point>> sizes;
    for (const Point& point : m.points) sizes[point.rows].push_back(point);
    for (auto& [rows, points] : sizes) {
      const std::string content = format_measurements({m.arch, m.card, m.problem, points});
      const auto [first, is_new] = sources_.try_emplace({key, rows}, content, path);
      if (first->second.first != content) {
        refuse("it and {} hold different measurements of {} {} at {} rows: leave one out",
               first->second.second.string(), m.card, name_of(m.problem), rows);
      }
      if (!is_new) points.clear();
    }
    const size_t known = all.points.size();
    std::ranges::copy_if(m.points, std::back_inserter(all.points),
                         [&](const Point& point) { return !sizes[point.rows].empty(); });
    if (all.points.size() > known) all.is_whole = known == 0 && !is_shard;
    // A measurements file keeps the order of its runs. The points of one run do not depend on each other.
    if (is_shard) std::ranges::stable_sort(all.points, {}, &Point::rows);
  }

  std::map<Key, Measurements> merged_;
  std::map<std::pair<Key, int64_t>, std::pair<std::string, std::filesystem::path>> sources_;
  std::map<std::pair<std::string, int>, std::set<int>> shards_;
};

}  // namespace

Shard parse_shard(const std::string& text) {
  std::smatch parts;
  if (std::regex_match(text, parts, std::regex(R"((\d{1,4})/(\d{1,4}))"))) {
    const Shard shard{std::stoi(parts[1]), std::stoi(parts[2])};
    if (shard.index >= 1 && shard.index <= shard.count) return shard;
  }
  refuse("'{}' is not a shard such as 2/8: i/n, with i from 1 to n and n up to {}", text, kMostShards);
}

std::filesystem::path write_shard(const std::filesystem::path& tables, const std::string& run,
                                  const Shard& shard, const std::vector<Measurements>& measurements) {
  std::vector<Json> parts;
  parts.reserve(measurements.size());
  for (const Measurements& m : measurements) parts.push_back(parse_json(format_measurements(m)));
  const Json head{
      {"format", kShardFormat}, {"run", run}, {"shard", fmt::format("{}/{}", shard.index, shard.count)}};
  std::filesystem::path path =
      tables / "shards" / fmt::format("{}-{}-of-{}.json", run, shard.index, shard.count);
  write_atomically(path, format_listing(head, "measurements", parts));
  return path;
}

std::vector<Measurements> merge_files(const std::vector<std::filesystem::path>& paths, std::ostream& warnings,
                                      const ReportReader& read_report) {
  Merger merger;
  for (const std::filesystem::path& path : paths) merger.read(path, read_report);
  return merger.finish(warnings);
}

}  // namespace chord
