#include "io/file.hpp"

#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <new>
#include <system_error>

#include <pumice/interrupt.hpp>

#include "io/parallel.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

void reallocate(FileBytes& bytes, std::size_t capacity, const std::filesystem::path& path) {
  std::shared_ptr<char[]> larger(new (std::nothrow) char[capacity]);
  if (!larger) {
    fail(ErrorKind::out_of_memory, "cannot read ", quoted_path(path), ": no memory for ", capacity,
         " bytes");
  }
  if (bytes.size > 0) std::memcpy(larger.get(), bytes.data.get(), bytes.size);
  bytes.data = std::move(larger);
}

/// Reads the whole blocks of a regular file on all threads, since touching fresh memory takes
/// longer than copying to it. Returns how many bytes that gave, or 0 if any read fell short.
std::size_t read_blocks(int descriptor, std::int64_t size, char* target) {
  constexpr std::int64_t block = 1 << 21;
  std::atomic<bool> are_whole = true;
  for_each_task(size / block, num_threads(), [&](std::int64_t task, int /*slot*/) {
    if (are_whole && pread(descriptor, target + task * block, block, task * block) != block) {
      are_whole = false;
    }
  });
  return are_whole ? size / block * block : 0;
}

bool is_same_time(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

}  // namespace

FileWatch::FileWatch(std::filesystem::path path, int descriptor)
    : path_(std::move(path)), descriptor_(descriptor) {
  if (fstat(descriptor_, &status_) != 0) fail_with_cause("read", path_, errno);
  if (S_ISDIR(status_.st_mode)) fail_to_read(path_, "it is a folder, not a file");
  std::error_code ignored;
  absolute_path_ = std::filesystem::absolute(path_, ignored);
  stat(absolute_path_.c_str(), &named_status_);
}

void FileWatch::check_unchanged() const {
  if (!S_ISREG(status_.st_mode)) return;
  struct stat now{};
  if (fstat(descriptor_, &now) != 0) fail_with_cause("read", path_, errno);
  // A writer can put the modification time back, but not the change time. That one also moves with
  // a new link or mode, which leaves the content alone.
  const bool is_relabelled = now.st_nlink != status_.st_nlink || now.st_mode != status_.st_mode;
  const bool is_written = now.st_size != status_.st_size ||
                          !is_same_time(now.st_mtim, status_.st_mtim) ||
                          (!is_same_time(now.st_ctim, status_.st_ctim) && !is_relabelled);
  const bool is_replaced =
      S_ISREG(named_status_.st_mode) && stat(absolute_path_.c_str(), &now) == 0 &&
      (now.st_ino != named_status_.st_ino || now.st_dev != named_status_.st_dev);
  if (is_written || is_replaced) {
    fail_to_read(path_, "it changed while it was being read; try again once nothing writes to it");
  }
}

std::string quoted_path(const std::filesystem::path& path) {
  return in_quotes(path.native(), PATH_MAX);
}

std::string system_reason(int cause) {
  const std::string reason = std::generic_category().message(cause);
  return lower_case(reason.substr(0, 1)) + reason.substr(1);
}

void fail_with_cause(std::string_view verb, const std::filesystem::path& path, int cause,
                     const std::string& reason) {
  try {
    throw std::system_error(cause, std::generic_category());
  } catch (const std::system_error&) {
    std::throw_with_nested(
        Error(ErrorKind::file, join_text("cannot ", verb, " ", quoted_path(path), ": ",
                                         reason.empty() ? system_reason(cause) : reason)));
  }
}

FileBytes read_file(const std::filesystem::path& path) {
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail_with_cause("read", path, errno);
  const FileWatch watch(path, fileno(file.get()));
  const struct stat& status = watch.status();
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    fail_to_read(path, "it is a device, not a file");
  }

  FileBytes bytes;
  // The spare room finds a file's end in one pass, and is a pipe's first buffer.
  std::size_t capacity = status.st_size + 4096;
  reallocate(bytes, capacity, path);
  // The loop reads the rest, and reports any fault.
  if (S_ISREG(status.st_mode)) {
    bytes.size = read_blocks(fileno(file.get()), status.st_size, bytes.data.get());
    if (bytes.size > 0 && fseeko(file.get(), static_cast<off_t>(bytes.size), SEEK_SET) != 0) {
      fail_with_cause("read", path, errno);
    }
  }
  while (std::feof(file.get()) == 0) {
    check_interrupt();
    if (bytes.size == capacity) reallocate(bytes, capacity *= 2, path);
    const std::size_t wanted = std::min<std::size_t>(capacity - bytes.size, 1 << 25);
    bytes.size += std::fread(bytes.data.get() + bytes.size, 1, wanted, file.get());
    if (std::ferror(file.get()) != 0) {
      // A signal may have ended a wait for a pipe.
      const int cause = errno;
      check_interrupt(true);
      fail_with_cause("read", path, cause);
    }
  }
  watch.check_unchanged();
  return bytes;
}

}  // namespace pumice::detail
