#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "io/bus_error_guard.hpp"
#include "io/file.hpp"

namespace pumice::detail {

/// A file's bytes, which take memory only from when they are touched until they are released.
/// They can be touched even if the file shrinks, but only `read` gives a result that can be
/// trusted.
class MappedFile {
 public:
  /// Maps the regular file at `path`, or the one that is open as `descriptor` if that is given.
  explicit MappedFile(std::filesystem::path path, int descriptor = -1);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view view() const { return {data_, size_}; }

  /// Returns `parse(view())`. If the file has changed, that error replaces any other outcome.
  template <class Parse>
  auto read(const Parse& parse) const {
    try {
      auto result = parse(view());
      check_unchanged();
      return result;
    } catch (const std::exception&) {
      check_unchanged();
      throw;
    }
  }

  /// The view stays valid. Throws if the file has changed since it was mapped.
  void release_pages() const;

 private:
  void check_unchanged() const;

  std::filesystem::path path_;
  int descriptor_;
  std::optional<FileWatch> watch_;
  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::optional<BusErrorGuard> guard_;
};

}  // namespace pumice::detail
