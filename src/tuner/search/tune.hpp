// The run that measures a profile.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <ostream>

#include "search/backend.hpp"
#include "search/tasks.hpp"
#include "tables/shards.hpp"

namespace chord {

struct TuneOptions {
  const Trace* trace = nullptr;
  bool exhaustive = false;
  std::optional<Shard> shard{};
  std::function<bool()> out_of_time = [] { return false; };
};

struct TuneResult {
  std::string card;  // that ran
  size_t points = 0;
  size_t missing = 0;  // when the budget ran out; nothing but the journal is written then
  std::filesystem::path shard_file;
};

/// Each backend has a GPU of the same kind. The measurements and the table in `tables` change once, at the
/// end; a shard writes its own file instead.
TuneResult tune(const std::vector<Backend*>& backends, const Profile& profile,
                const std::filesystem::path& tables, std::ostream& out, const TuneOptions& options = {});

}  // namespace chord
