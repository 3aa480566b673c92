#include "io/spill_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "io/file.hpp"

namespace pumice::detail {

namespace fs = std::filesystem;

SpillFile::SpillFile(fs::path folder)
    : folder_(std::move(folder)),
      descriptor_(open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) {
  if (descriptor_ >= 0) return;
  // Not every file system has files without a name.
  std::string name = folder_ / ".pumice-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail_with_errno();
  unlink(name.c_str());
}

SpillFile::~SpillFile() { close(descriptor_); }

void SpillFile::write(std::int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno != EINTR) fail_with_errno();
    if (written <= 0) continue;
    bytes.remove_prefix(written);
    offset += written;
    size_ = std::max(size_, offset);
  }
}

void SpillFile::read(std::int64_t offset, std::int64_t count, void* target) const {
  for (std::int64_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(target) + done, count - done, offset + done);
    if (got == 0) errno = EIO;
    if (got <= 0 && errno != EINTR) fail_with_errno();
    if (got > 0) done += got;
  }
}

void SpillFile::fail_with_errno() const {
  const std::string reason = system_reason();
  fail(ErrorKind::file, "cannot keep temporary data in ", quoted_path(folder_), ": ", reason);
}

fs::path spill_folder_for(const fs::path& output) {
  std::error_code ignored;
  if (output.empty() || fs::is_other(output, ignored)) return fs::temp_directory_path(ignored);
  const fs::path target = fs::is_symlink(output, ignored) ? fs::canonical(output, ignored) : output;
  return target.has_parent_path() ? target.parent_path() : ".";
}

}  // namespace pumice::detail
