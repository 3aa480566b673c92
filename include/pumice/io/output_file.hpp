#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include <pumice/export.hpp>

namespace pumice {

/// A file that appears whole or not at all. Bytes go to a temporary file beside the target, which
/// `commit` renames; until then, and after any failure, an earlier file of that name is untouched.
///
/// A symbolic link is followed, a replaced file's permissions carry over, and a read-only file is
/// refused. A pipe or a device, such as /dev/null, is written directly.
class PUMICE_API OutputFile {
 public:
  /// Throws at once if the target cannot be written, so open it before long work.
  explicit OutputFile(const std::filesystem::path& path);
  /// Discards what was not committed.
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  const std::filesystem::path& path() const;

  /// Unbuffered: write large pieces.
  void write(std::string_view bytes);
  /// Waits until the bytes are on the disk. To replace several files, sync them all and then commit
  /// them all: a full disk then harms none.
  void sync();
  /// Syncs, and puts the file in place.
  void commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pumice
