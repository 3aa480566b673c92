#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <pumice/tensor.hpp>

namespace pumice::detail {
class CoordinateSet;
}

namespace pumice::sparse {

/// An immutable list of voxels on one device. It owns the lookup table and the kernel maps made
/// from it, which copies share; any thread or stream may use them.
class PUMICE_API Coordinates {
 public:
  /// Copies `indices`: integers [rows, 1 + dims], batch first, with 1 to 4 dims. With an `extent`
  /// (one size for each axis) the grid is bounded, and holds the cells from 0 up to it; without,
  /// any int32 is a cell. Batches count from 0. Waits once, to check the range.
  explicit Coordinates(const Tensor& indices, std::vector<int> extent = {});

  /// int32 [rows, 1 + dims], read-only.
  const Tensor& indices() const;
  std::int64_t rows() const;
  int dims() const;
  Device device() const;
  /// Empty for an unbounded grid.
  const std::vector<int>& extent() const;

  /// For each row of `queries` (int32 [count, 1 + dims]), the first row that holds it, or -1.
  Tensor find(const Tensor& queries) const;

  /// Whether both are copies of one object. Equal indices are not enough.
  friend bool operator==(const Coordinates&, const Coordinates&) = default;

 private:
  friend class detail::CoordinateSet;
  explicit Coordinates(std::shared_ptr<detail::CoordinateSet> set) : set_(std::move(set)) {}
  std::shared_ptr<detail::CoordinateSet> set_;
};

}  // namespace pumice::sparse
