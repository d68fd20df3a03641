// The generated header that compiles a table into the library. It holds data only.
#pragma once

#include <filesystem>
#include <string>

#include "resolver/table.hpp"

namespace chord {

std::filesystem::path header_path(const std::filesystem::path& tables, int arch);
std::string format_header(const Table& table);

}  // namespace chord
