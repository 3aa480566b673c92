#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string_view>

namespace pumice::detail {

/// A file's bytes, which take memory only from when they are touched until they are released.
class MappedFile {
 public:
  /// Maps the regular file at `path`, or the one that is open as `descriptor` if that is given.
  explicit MappedFile(std::filesystem::path path, int descriptor = -1);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view view() const { return {data_, static_cast<std::size_t>(status_.st_size)}; }
  /// The view stays valid. Throws if the file has been written to since it was mapped.
  void release_pages() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  struct stat status_{};
  char* data_ = nullptr;
};

}  // namespace pumice::detail
