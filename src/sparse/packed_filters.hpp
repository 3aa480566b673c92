#pragma once

#include <list>
#include <mutex>

#include <pumice/sparse/conv.hpp>

#include "core/jobs/conv.hpp"
#include "sparse/cached_tensor.hpp"

namespace pumice::detail {

/// What the copies of one sparse::Filter share.
class PackedFilters {
 public:
  explicit PackedFilters(Tensor taps_in_out) : weights(std::move(taps_in_out)) {}
  static PackedFilters& of(const sparse::Filter& filter) { return *filter.packed_; }

  const Tensor& packed(const Stream& stream, const FilterLayout& layout, DType dtype);

  const Tensor weights;

 private:
  struct Entry {
    Entry(const FilterLayout& form, DType type) : layout(form), dtype(type) {}
    FilterLayout layout;
    DType dtype;
    CachedTensor tensor;
  };

  Entry& entry(const FilterLayout& layout, DType dtype);

  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace pumice::detail
