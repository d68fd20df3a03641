// Where profiles and tables are found.
#pragma once

#include <string>

#include "profile/profile.hpp"
#include "tables/store.hpp"

namespace chord::cli {

constexpr const char* kProfileHelp = "A name under configs/, or the path of a YAML file";
constexpr const char* kTablesHelp = "The tables folder (default: ./tables)";

std::string program_path();

/// A name is looked for in ./configs, then among the program's own profiles.
Profile find_profile(const std::string& name_or_path);

/// The profiles that are named after a card, as h200_ep8 is.
std::vector<Profile> profiles_of_card(const std::string& card);

/// The Python script that runs another library for `chord bench --compare`.
std::string peer_driver(const std::string& peer);

/// Those that the program came with.
Store own_tables();

/// `given`, or ./tables.
Store tables_to_write(const std::string& given);

/// `given`, or ./tables, or else the program's own.
Store tables_to_read(const std::string& given);

/// Likewise, but ./tables counts only if it has measurements: a replay leaves one that has none.
Store measurements_to_read(const std::string& given);

}  // namespace chord::cli
