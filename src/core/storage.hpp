#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include <pumice/stream.hpp>

#include "core/pool.hpp"

namespace pumice::detail {

/// The memory behind one or more tensors: a block of the pool, or someone else's.
class Storage {
 public:
  Storage(const Stream& stream, std::size_t bytes);
  Storage(const Stream& stream, std::shared_ptr<void> owner);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  void* block() const { return is_allocated_by_caller_ ? owner_.get() : block_.data; }

  void record_use(const Stream& stream) {
    if (stream != home_) record_other_use(stream);
  }

 private:
  void record_other_use(const Stream& stream);

  Stream home_;
  Pool::Block block_;
  std::shared_ptr<void> owner_;
  bool is_allocated_by_caller_ = false;
  std::mutex mutex_;
  std::vector<Stream> other_streams_;
};

}  // namespace pumice::detail
