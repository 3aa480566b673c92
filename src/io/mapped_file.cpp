#include "io/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

namespace pumice::detail {

MappedFile::MappedFile(std::filesystem::path path, int descriptor)
    : path_(std::move(path)),
      descriptor_(descriptor >= 0 ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0)
                                  : open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail_with_cause("read", path_, errno);
  try {
    size_ = watch_.emplace(path_, descriptor_).status().st_size;
    if (size_ == 0) return;
    void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
    if (data == MAP_FAILED) fail_with_cause("read", path_, errno);
    data_ = static_cast<char*>(data);
    guard_.emplace(data_, size_);
  } catch (...) {
    if (data_ != nullptr) munmap(data_, size_);
    close(descriptor_);
    throw;
  }
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (data_ != nullptr) munmap(data_, size_);
  close(descriptor_);
}

void MappedFile::release_pages() const {
  if (data_ != nullptr) madvise(data_, size_, MADV_DONTNEED);
  check_unchanged();
}

void MappedFile::check_unchanged() const {
  if (watch_) watch_->check_unchanged();
  if (guard_ && guard_->has_lost_pages()) fail_with_cause("read", path_, EIO);
}

}  // namespace pumice::detail
