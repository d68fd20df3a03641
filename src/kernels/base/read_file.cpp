#include "base/read_file.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "base/error.hpp"

namespace chord {

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  const auto fail = [&] {
    refuse("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  };
  const auto close_file = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close_file)> file(std::fopen(path.c_str(), "rb"));
  if (!file) fail();
  if (std::filesystem::is_directory(path)) refuse("cannot read {}: it is a folder", path.string());

  // A pipe has no size until it has been read.
  const size_t known_bytes = std::filesystem::is_regular_file(path) ? std::filesystem::file_size(path) : 0;
  std::string text;
  std::string piece(size_t{1} << 16, '\0');
  while (const size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    if (std::max(known_bytes, text.size() + count) > max_bytes)
      refuse("{} is over the limit for such a file, which is {} MiB", path.string(), max_bytes / kMebibyte);
    text.append(piece, 0, count);
  }
  if (std::ferror(file.get()) != 0) fail();
  return text;
}

}  // namespace chord
