// Reading a whole file.
#pragma once

#include <filesystem>
#include <string>

namespace chord {

constexpr size_t kMebibyte = size_t{1} << 20;

/// A file over `max_bytes` is refused.
std::string read_file(const std::filesystem::path& path, size_t max_bytes = 256 * kMebibyte);

}  // namespace chord
