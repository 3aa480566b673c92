#include "io/file.hpp"

#include <sys/stat.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <new>
#include <system_error>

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

}  // namespace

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
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_with_cause("read", path, errno);
  if (S_ISDIR(status.st_mode)) fail_to_read(path, "it is a folder, not a file");
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    fail_to_read(path, "it is a device, not a file");
  }

  FileBytes bytes;
  // The spare room finds a file's end in one pass, and is a pipe's first buffer.
  for (std::size_t capacity = status.st_size + 4096;; capacity *= 2) {
    reallocate(bytes, capacity, path);
    bytes.size += std::fread(bytes.data.get() + bytes.size, 1, capacity - bytes.size, file.get());
    if (std::ferror(file.get()) != 0) fail_with_cause("read", path, errno);
    if (bytes.size < capacity) return bytes;
  }
}

}  // namespace pumice::detail
