#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <pumice/tensor.hpp>

// Ops that repeat or rearrange elements. Each makes new tensors, unless it says that it gives
// views.
namespace pumice {

/// The shape that all of these broadcast to.
PUMICE_API Shape broadcast_shapes(const std::vector<Shape>& shapes);
/// A view of each tensor in that shape.
PUMICE_API std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors);
/// A view of each position along `axis`, which is dropped.
PUMICE_API std::vector<Tensor> unstack(const Tensor& a, int axis = 0);

/// With `ij`, a grid has an axis for each vector, in order. `xy` swaps the first two.
enum class MeshIndexing : std::uint8_t { xy, ij };

/// For each vector, the grid that repeats it along the axes of the others.
PUMICE_API std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors,
                                        MeshIndexing indexing = MeshIndexing::xy);

/// Moves the elements by `shifts[i]` along `axes[i]`, and wraps them around. A list of one goes
/// with each item of the other.
PUMICE_API Tensor roll(const Tensor& a, const Shape& shifts, const Shape& axes);
/// Rolls the flattened tensor, and restores its shape.
PUMICE_API Tensor roll(const Tensor& a, std::int64_t shift);

/// Repeats the whole tensor along each axis. Ones go before the shorter of shape and repetitions.
PUMICE_API Tensor tile(const Tensor& a, const Shape& repetitions);

/// Repeats each slice along `axis`, or each element of the flattened tensor if there is no axis.
PUMICE_API Tensor repeat(const Tensor& a, std::int64_t count, std::optional<int> axis = {});
/// The same with a count for each slice, or one for all, which may be on the CPU. Waits for the
/// stream.
PUMICE_API Tensor repeat(const Tensor& a, const Tensor& counts, std::optional<int> axis = {});

}  // namespace pumice
