#include "io/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "io/file.hpp"

namespace pumice::detail {

MappedFile::MappedFile(std::filesystem::path path, int descriptor)
    : path_(std::move(path)),
      descriptor_(descriptor >= 0 ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0)
                                  : open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ >= 0 && fstat(descriptor_, &status_) == 0 && !S_ISDIR(status_.st_mode)) {
    if (status_.st_size == 0) return;
    data_ =
        static_cast<char*>(mmap(nullptr, status_.st_size, PROT_READ, MAP_PRIVATE, descriptor_, 0));
    if (data_ != MAP_FAILED) return;
  }
  const int cause = errno;
  if (descriptor_ >= 0) close(descriptor_);
  if (S_ISDIR(status_.st_mode)) fail_to_read(path_, "it is a folder, not a file");
  fail_with_cause("read", path_, cause);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, status_.st_size);
  close(descriptor_);
}

void MappedFile::release_pages() const {
  if (data_ != nullptr) madvise(data_, status_.st_size, MADV_DONTNEED);
  struct stat now{};
  if (fstat(descriptor_, &now) != 0 || now.st_size != status_.st_size ||
      now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    fail_to_read(path_, "it changed while it was being read");
  }
}

}  // namespace pumice::detail
