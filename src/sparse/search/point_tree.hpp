#pragma once

#include <string_view>

#include <pumice/tensor.hpp>

#include "kernels/search/build.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {

/// Checked positions in batches.
struct SearchCloud {
  /// `name` is the argument's, in errors. The splits may be empty, or on any device.
  SearchCloud(std::string_view op, const char* name, const Tensor& given, const Tensor& row_splits);

  std::int32_t count() const { return static_cast<std::int32_t>(positions.shape(0)); }
  int dims() const { return static_cast<int>(positions.shape(1)); }
  const std::int64_t* split_data() const {
    return batches > 1 ? splits.data<std::int64_t>() : nullptr;
  }
  template <class Real>
  SearchPoints<Real> view() const {
    return {{row_array<const Real>(positions), nullptr, split_data(), batches}, dims()};
  }

  Tensor positions;
  /// Only if there are several batches.
  Tensor splits;
  std::int64_t batches = 1;
  std::int64_t largest_batch;
};

/// The tree of kernels/search/tree.hpp, with its own copy of the points.
class PointTree {
 public:
  /// Waits, so any stream may then search it.
  explicit PointTree(SearchCloud cloud);

  /// Its positions are the caller's, which may have changed since.
  const SearchCloud& cloud() const { return cloud_; }
  void record_use(const Stream& stream) const;

  template <class Real>
  TreeView<Real> view() const {
    return {static_cast<TreeNode<Real>*>(nodes_.data()), coordinates_.data<Real>(),
            order_.data<std::int32_t>(), static_cast<int>(coordinates_.shape(1)), height_};
  }

  /// An int32 order of the queries in which near ones are mostly together.
  Tensor order_of(const Stream& stream, const SearchCloud& queries) const;

 private:
  template <class Real>
  void build(const Stream& stream);

  SearchCloud cloud_;
  Tensor order_;
  Tensor coordinates_;
  Tensor nodes_;
  int height_ = 1;
};

}  // namespace pumice::detail
