#include "tables/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <memory>

#include "base/error.hpp"
#include "resolver/json_fields.hpp"

namespace chord {
namespace {

[[noreturn]] void cannot_write(const std::filesystem::path& path, int error) {
  throw Error(CHORD_INTERNAL_ERROR,
              fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(error)));
}

void create_folder(const std::filesystem::path& folder) {
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error) cannot_write(folder, error.value());
}

/// The last link may point to a file that does not exist yet.
std::filesystem::path behind_links(std::filesystem::path path) {
  while (std::filesystem::is_symlink(path)) path = path.parent_path() / std::filesystem::read_symlink(path);
  return path;
}

/// Returns errno, or 0.
int write_file(const std::filesystem::path& path, const char* mode, const std::string& text, bool to_disk) {
  create_folder(path.parent_path());
  const auto close_file = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close_file)> file(std::fopen(path.c_str(), mode));
  const bool written = file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
                       std::fflush(file.get()) == 0 && (!to_disk || fsync(fileno(file.get())) == 0);
  return written ? 0 : errno;
}

}  // namespace

bool file_holds(const std::filesystem::path& path, const std::string& text) {
  if (!std::filesystem::is_regular_file(path)) return false;
  std::string held = read_file(path);
  std::erase(held, '\r');
  return held == text;
}

void write_atomically(const std::vector<FileText>& files) {
  std::map<std::filesystem::path, std::filesystem::path> temporaries;
  try {
    for (const auto& [given, text] : files) {
      if (file_holds(given, text)) continue;
      const std::filesystem::file_status old = std::filesystem::status(given);
      if (exists(old) && !is_regular_file(old)) {  // such as /dev/stdout
        if (const int error = write_file(given, "wb", text, false)) cannot_write(given, error);
        continue;
      }
      const std::filesystem::path path = behind_links(given);
      temporaries[path] = fmt::format("{}.{}.tmp", path.string(), gettid());
      if (const int error = write_file(temporaries[path], "wb", text, true)) cannot_write(given, error);
      if (exists(old)) std::filesystem::permissions(temporaries[path], old.permissions());
    }
    for (const auto& [path, temporary] : temporaries) {
      if (std::rename(temporary.c_str(), path.c_str()) != 0) cannot_write(path, errno);
    }
  } catch (const std::exception&) {
    for (const auto& [path, temporary] : temporaries) std::remove(temporary.c_str());
    throw;
  }
}

void write_atomically(const std::filesystem::path& path, const std::string& text) {
  write_atomically({{path, text}});
}

void append_to(const std::filesystem::path& path, const std::string& text) {
  if (const int error = write_file(path, "ab", text, false)) cannot_write(path, error);
}

FolderLock::FolderLock(const std::filesystem::path& folder) {
  create_folder(folder);
  descriptor_ = open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0 || flock(descriptor_, LOCK_EX) != 0) cannot_write(folder, errno);
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace chord
