#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <pumice/tensor.hpp>

// Convolution over explicit neighbour lists, with the formulas of Open3D-ML's ops. Features are
// floats [inputs, in], and `filters` is [..., in, out] in the same dtype, its leading axes being
// the taps in row-major order. An importance is floats, and an empty one means all ones.
namespace pumice::sparse {

/// Output o owns the edges from `row_splits[o]` up to `row_splits[o + 1]`. Edges with one output
/// and one tap add, in list order.
struct Neighbors {
  Tensor index;         ///< Integers [edges]: an input row.
  Tensor kernel_index;  ///< Integers [edges]: a tap.
  Tensor row_splits;    ///< Integers [outputs + 1], rising from 0 to the number of edges.
  Tensor importance{};  ///< [edges].
};

/// `out[o] = sum over o's edges e, from i by tap t, of importance[e] * inp_importance[i] *
/// features[i] @ filters[t]`.
struct Gathering {
  Tensor inp_importance{};
  /// Divides each output by the sum of its edges' importance, unless that is 0.
  bool normalize = false;
};

/// `out[o] = out_importance[o] * sum over o's edges e, from i by tap t, of importance[e] *
/// features[i] @ filters[t]`.
struct Scattering {
  Tensor out_importance{};
  /// Divides each input by its importance sum, or without one by the length of its row in
  /// `inp_row_splits`, unless that is 0.
  bool normalize = false;
  Tensor inp_importance_sum{};  ///< [inputs].
  Tensor inp_row_splits{};      ///< Integers [inputs + 1].
};

enum class ListMethod : std::uint8_t {
  fused,   ///< The kernels of `conv`, which need no buffer for the gathered rows.
  im2col,  ///< Fills columns, then multiplies, a chunk of outputs at a time.
};

struct ListOptions {
  ListMethod method = ListMethod::fused;
  /// Bounds im2col's columns, in units of 2^20 bytes.
  std::int64_t max_temp_mem_mb = 64;
  bool allow_tf32 = false;
};

// Each of these checks the list, for which it waits once. `gradient` is that of the result.
PUMICE_API Tensor sparse_conv(const Tensor& filters, const Tensor& features,
                              const Neighbors& neighbors, const Gathering& weighting = {},
                              const ListOptions& options = {});
PUMICE_API Tensor sparse_conv_backprop_filter(const Tensor& filters, const Tensor& features,
                                              const Tensor& gradient, const Neighbors& neighbors,
                                              const Gathering& weighting = {},
                                              const ListOptions& options = {});
PUMICE_API Tensor sparse_conv_backprop_features(const Tensor& filters, const Tensor& features,
                                                const Tensor& gradient, const Neighbors& neighbors,
                                                const Gathering& weighting = {},
                                                const ListOptions& options = {});
PUMICE_API Tensor sparse_conv_transpose(const Tensor& filters, const Tensor& features,
                                        const Neighbors& neighbors,
                                        const Scattering& weighting = {},
                                        const ListOptions& options = {});
PUMICE_API Tensor sparse_conv_transpose_backprop_filter(
    const Tensor& filters, const Tensor& features, const Tensor& gradient,
    const Neighbors& neighbors, const Scattering& weighting = {}, const ListOptions& options = {});
PUMICE_API Tensor sparse_conv_transpose_backprop_features(
    const Tensor& filters, const Tensor& features, const Tensor& gradient,
    const Neighbors& neighbors, const Scattering& weighting = {}, const ListOptions& options = {});

/// Writes the weighted, gathered features of the outputs from `begin` up to `end` into `columns`:
/// contiguous [end - begin, taps * in], channels fastest, zero for an absent tap.
///
/// The work goes to `stream`, after the events in `after`, and the host does not wait. A bad edge
/// is skipped, and bad splits give all zeros. Either is an error at the next wait for the stream or
/// the event, or read of a tensor through that stream.
PUMICE_API Event fill_column(const Tensor& columns, const Tensor& features,
                             const Neighbors& neighbors, std::int64_t taps, std::int64_t begin,
                             std::int64_t end, const Gathering& weighting, const Stream& stream,
                             std::span<const Event> after = {});
PUMICE_API Event fill_column_transpose(const Tensor& columns, const Tensor& features,
                                       const Neighbors& neighbors, std::int64_t taps,
                                       std::int64_t begin, std::int64_t end,
                                       const Scattering& weighting, const Stream& stream,
                                       std::span<const Event> after = {});

struct InvertedNeighbors {
  Tensor index;       ///< In the given index's dtype, or int32 if that is narrower.
  Tensor row_splits;  ///< int64 [points + 1].
  Tensor attributes;
};

/// The same edges, owned by their `points` inputs and pointing at their outputs, each row in the
/// given order. `attributes` is [edges, ...] in any dtype, or empty. Waits once.
PUMICE_API InvertedNeighbors invert_neighbors_list(std::int64_t points, const Tensor& index,
                                                   const Tensor& row_splits,
                                                   const Tensor& attributes = {});

}  // namespace pumice::sparse
