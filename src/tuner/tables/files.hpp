// Writing files so that a crash or a second writer loses nothing.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace chord {

/// The file is the old one or the new one, never a part. An unchanged file keeps its time stamp. A link stays
/// a link, and a file keeps its mode.
void write_atomically(const std::filesystem::path& path, const std::string& text);

struct FileText {
  std::filesystem::path path;
  std::string text;
};

/// Likewise, and no file is replaced until all are written, so a full disk changes none.
void write_atomically(const std::vector<FileText>& files);

/// What it has written outlives the process.
void append_to(const std::filesystem::path& path, const std::string& text);

/// Whether the file exists and has this text, whatever its line ends.
bool file_holds(const std::filesystem::path& path, const std::string& text);

/// Keeps other chord processes from changing a folder. Creates the folder.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_ = -1;
};

}  // namespace chord
