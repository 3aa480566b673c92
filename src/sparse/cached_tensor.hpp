#pragma once

#include <algorithm>
#include <list>
#include <utility>
#include <vector>

#include <pumice/tensor.hpp>

#include "core/mutex.hpp"

namespace pumice::detail {

/// A tensor that is made once, on the first stream that asks, and is then ready on any other.
class CachedTensor {
 public:
  /// `make()` must enqueue its work on `stream`.
  template <class Make>
  const Tensor& get(const Stream& stream, const Make& make) {
    const std::scoped_lock lock(mutex_);
    if (ready_on_.empty()) {
      tensor_ = make();
      ready_on_.push_back(stream);
    } else if (std::ranges::find(ready_on_, stream) == ready_on_.end()) {
      // Recording only now is later than need be, but costs nothing where there is one stream.
      stream.wait(ready_on_.front().record());
      tensor_.record_use(stream);
      ready_on_.push_back(stream);
    }
    return tensor_;
  }

  void set(const Stream& stream, const Tensor& tensor) {
    get(stream, [&] { return tensor; });
  }

  bool is_set() {
    const std::scoped_lock lock(mutex_);
    return !ready_on_.empty();
  }

  /// Call `set` first.
  const Tensor& get(const Stream& stream) {
    return get(stream, [] { return Tensor(); });
  }

 private:
  Mutex mutex_;
  Tensor tensor_;
  std::vector<Stream> ready_on_;
};

/// A CachedTensor for each of a few keys. Any thread may use it.
template <class Key>
class CachedTensors {
 public:
  CachedTensor& operator[](const Key& key) {
    const std::scoped_lock lock(mutex_);
    for (auto& [known, tensor] : entries_) {
      if (known == key) return tensor;
    }
    entries_.emplace_back().first = key;
    return entries_.back().second;
  }

 private:
  Mutex mutex_;
  std::list<std::pair<Key, CachedTensor>> entries_;
};

}  // namespace pumice::detail
