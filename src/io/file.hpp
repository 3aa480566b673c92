#pragma once

// Reading whole files. To write one, use pumice::OutputFile.

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "core/fail.hpp"

namespace pumice::detail {

struct FileBytes {
  /// Aligned for any element type. It can be the owner in `Tensor::wrap`.
  std::shared_ptr<char[]> data;
  std::size_t size = 0;

  std::string_view view() const { return {data.get(), size}; }
};

/// Notices if an open file is written to, or if its path comes to name another file.
class FileWatch {
 public:
  /// Throws for a folder. `descriptor` must stay open.
  FileWatch(std::filesystem::path path, int descriptor);

  /// As it was at first.
  const struct stat& status() const { return status_; }
  /// A pipe never counts as changed.
  void check_unchanged() const;

 private:
  std::filesystem::path path_;
  /// The working folder may change during a read.
  std::filesystem::path absolute_path_;
  int descriptor_;
  struct stat status_{};
  struct stat named_status_{};
};

/// Reads a file, or a pipe to its end. Throws "cannot read 'path': reason".
FileBytes read_file(const std::filesystem::path& path);

/// The path in quotes, fit for a one-line message.
std::string quoted_path(const std::filesystem::path& path);

template <class... Parts>
[[noreturn]] void fail_to_read(const std::filesystem::path& path, const Parts&... reason) {
  fail(ErrorKind::file, "cannot read ", quoted_path(path), ": ", reason...);
}

template <class... Parts>
[[noreturn]] void fail_to_write(const std::filesystem::path& path, const Parts&... reason) {
  fail(ErrorKind::file, "cannot write ", quoted_path(path), ": ", reason...);
}

/// Returns `parse()`, and puts "cannot read 'path': " before the message of any Error from it.
template <class Parse>
auto while_reading(const std::filesystem::path& path, const Parse& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::out_of_memory) throw;
    fail_to_read(path, error.what());
  }
}

/// The system's words for a value of `errno`, starting in lower case.
std::string system_reason(int cause = errno);

/// Fails to `verb` the file. The `errno` value `cause` is nested, and is the default reason.
[[noreturn]] void fail_with_cause(std::string_view verb, const std::filesystem::path& path,
                                  int cause, const std::string& reason = {});

}  // namespace pumice::detail
