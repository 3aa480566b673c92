#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include <pumice/ops/operand.hpp>

// NumPy's indexing. With a tensor among the indices, these wait for the stream, to check its range
// or to count a mask. An index tensor on the CPU may index a tensor on any device.
namespace pumice {

/// Python's `start:stop:step`.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};
/// Python's `...`.
struct Ellipsis {};
/// Python's `None`.
struct NewAxis {};

/// A tensor here holds integers, or is a bool mask.
using Index = std::variant<std::int64_t, Slice, Ellipsis, NewAxis, Tensor>;

/// `a[indices]`: a view, or a copy if there is a tensor among the indices.
PUMICE_API Tensor at(const Tensor& a, const std::vector<Index>& indices);
/// `a[indices] = value`. Where an index repeats, the last value stays. An error writes nothing.
PUMICE_API void assign_at(const Tensor& a, const std::vector<Index>& indices, const Operand& value);

/// The slices of `a` along `axis` at the given integer positions.
PUMICE_API Tensor take(const Tensor& a, const Tensor& indices, int axis);
/// Picks from each line along `axis` at that line's own positions, such as `argsort` gives. The two
/// have as many axes, and broadcast along the others.
PUMICE_API Tensor take_along_axis(const Tensor& a, const Tensor& indices, int axis = -1);

/// The int64 coordinates of the elements that are not zero, one tensor for each axis.
PUMICE_API std::vector<Tensor> nonzero(const Tensor& a);

}  // namespace pumice
