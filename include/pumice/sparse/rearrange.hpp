#pragma once

#include <cstdint>
#include <optional>

#include <pumice/sparse/kernel_map.hpp>
#include <pumice/tensor.hpp>

// Layers that move rows without mixing channels. Features are floats [rows, channels].
namespace pumice::sparse {

struct Pruned {
  Tensor features;
  /// One tap, from all the rows to those kept, whose coordinates are its outputs.
  KernelMap map;
};

/// The rows where `keep` (bool [rows]) is true, in order. Waits once, for the row count.
PUMICE_API Pruned prune(const Tensor& features, const Coordinates& coordinates, const Tensor& keep);

struct Added {
  Tensor features;
  /// One tap each, from an operand's rows to the union, which is the outputs of both.
  KernelMap from_first;
  KernelMap from_second;
};

/// The sum on the union of two coordinate lists, sorted. The grids must have one extent. Of a
/// repeated coordinate, the first row counts. Waits once, for the row count.
PUMICE_API Added add(const Tensor& first, const Coordinates& first_coordinates,
                     const Tensor& second, const Coordinates& second_coordinates);

/// The gradient of the features that went through one of the maps above, given the result's.
PUMICE_API Tensor moved_gradient(const Tensor& gradient, const KernelMap& map);

/// [batches, extent..., channels], zero where there is no row. The grid must be bounded. By default
/// the last batch is the highest. Of a repeated coordinate, the first row counts.
PUMICE_API Tensor to_dense(const Tensor& features, const Coordinates& coordinates,
                           std::optional<std::int64_t> batches = {});
PUMICE_API Tensor to_dense_gradient(const Tensor& gradient, const Coordinates& coordinates);

struct Occupied {
  Tensor features;
  Coordinates coordinates;
};

/// The cells of `dense` ([batches, extent..., channels]) with a channel that is not zero, sorted.
/// Its gradient is `to_dense`. Waits once, for the row count.
PUMICE_API Occupied from_dense(const Tensor& dense);

}  // namespace pumice::sparse
