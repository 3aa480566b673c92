#include <pumice/io/output_file.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <tuple>

#include <pumice/interrupt.hpp>

#include "io/file.hpp"

namespace pumice {
namespace {

namespace fs = std::filesystem;

/// Where the chain of symbolic links at `path` ends, whether or not a file is there.
fs::path follow_links(fs::path path) {
  constexpr int most_links = 40;
  std::error_code not_a_link;
  for (int link = 0; link < most_links; ++link) {
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Tries unused names beside `target` until `create(name)` succeeds. Empty on failure, with errno.
template <class Create>
fs::path create_beside(const fs::path& target, const Create& create) {
  static std::atomic<unsigned> counter;
  for (;;) {
    fs::path name =
        folder_of(target) / detail::join_text(".pumice-", getpid(), '-', counter++, ".tmp");
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

}  // namespace

struct OutputFile::State {
  fs::path path;
  /// What `commit` replaces. Empty when writing directly.
  fs::path target;
  /// Empty while the temporary file has no name.
  fs::path temporary;
  int descriptor = -1;

  ~State() { discard(); }

  void discard() {
    if (descriptor >= 0) close(descriptor);
    if (!temporary.empty()) unlink(temporary.c_str());
    descriptor = -1;
    temporary.clear();
  }

  /// Discards the bytes too, so that a caller who carries on cannot commit part of a file.
  [[noreturn]] void fail_with_errno() {
    const int cause = errno;
    discard();
    detail::fail_with_cause("write", path, cause);
  }

  void check_open() const {
    if (descriptor < 0) detail::fail_to_write(path, "it was already committed, or has failed");
  }

  void open_temporary(mode_t mode) {
    // A file without a name leaves nothing behind if the process is killed. Not every file system
    // has them, and naming one later needs /proc.
    if (access("/proc/self/fd", X_OK) == 0) {
      descriptor = open(folder_of(target).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
      if (descriptor >= 0) return;
    }
    temporary = create_beside(target, [&](const char* name) {
      descriptor = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
      return descriptor >= 0;
    });
    if (descriptor >= 0) return;
    if (errno == ENOENT) {
      detail::fail_with_cause(
          "write", path, ENOENT,
          "the folder " + detail::quoted_path(folder_of(target)) + " does not exist");
    }
    fail_with_errno();
  }

  void name_temporary() {
    const std::string source = detail::join_text("/proc/self/fd/", descriptor);
    temporary = create_beside(target, [&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (temporary.empty()) fail_with_errno();
  }
};

OutputFile::OutputFile(const fs::path& path) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.path = path;
  if (path.empty()) detail::fail_to_write(path, "the name is empty");

  struct stat earlier{};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  if (!exists && errno != ENOENT) state.fail_with_errno();
  if (S_ISDIR(earlier.st_mode) || !path.has_filename()) {
    detail::fail_to_write(path, "it is a folder; name a file");
  }
  if (exists && !S_ISREG(earlier.st_mode)) {
    state.descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (state.descriptor < 0) state.fail_with_errno();
    return;
  }
  if (exists && access(path.c_str(), W_OK) != 0) state.fail_with_errno();

  state.target = follow_links(path);
  state.open_temporary(exists ? 0600 : 0666);
  if (exists) {
    // Only root may give a file away, and some file systems have neither owners nor modes.
    if (fchown(state.descriptor, earlier.st_uid, earlier.st_gid) != 0) {
      std::ignore = fchown(state.descriptor, static_cast<uid_t>(-1), earlier.st_gid);
    }
    fchmod(state.descriptor, earlier.st_mode & 0777);
  }
}

OutputFile::~OutputFile() = default;

const fs::path& OutputFile::path() const { return state_->path; }

void OutputFile::write(std::string_view bytes) {
  state_->check_open();
  constexpr std::size_t most_at_once = 1 << 25;
  while (!bytes.empty()) {
    detail::check_interrupt();
    const ssize_t written =
        ::write(state_->descriptor, bytes.data(), std::min(bytes.size(), most_at_once));
    if (written < 0 && errno != EINTR) state_->fail_with_errno();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void OutputFile::sync() {
  state_->check_open();
  // EINVAL means a pipe or a device, which has nothing to sync.
  if (fsync(state_->descriptor) != 0 && errno != EINVAL) state_->fail_with_errno();
}

void OutputFile::commit() {
  sync();
  detail::check_interrupt(true);
  State& state = *state_;
  if (!state.target.empty()) {
    if (state.temporary.empty()) state.name_temporary();
    if (std::rename(state.temporary.c_str(), state.target.c_str()) != 0) state.fail_with_errno();
    state.temporary.clear();
  }
  state.discard();
}

}  // namespace pumice
