#pragma once

#include <cstdint>
#include <optional>

#include <pumice/sparse/kernel_map.hpp>
#include <pumice/tensor.hpp>

// Features are floats [rows, channels]; 16-bit floats accumulate in float32. Only rows that exist
// take part, and an output without any is 0. Nothing here waits.
namespace pumice::sparse {

enum class Pooling : std::uint8_t {
  max,  ///< NaN wins. Among equals the first tap or row wins, and takes the whole gradient.
  average,
  sum,
};

/// [output rows, channels]: over the inputs of each output's taps.
PUMICE_API Tensor pool(const Tensor& features, const KernelMap& map, Pooling pooling);
/// The gradient of the features, given that of the result.
PUMICE_API Tensor pool_gradient(const Tensor& features, const Tensor& gradient,
                                const KernelMap& map, Pooling pooling);

/// [batches, channels]: over each batch's rows. By default the last batch is the highest.
PUMICE_API Tensor global_pool(const Tensor& features, const Coordinates& coordinates,
                              Pooling pooling, std::optional<std::int64_t> batches = {});
PUMICE_API Tensor global_pool_gradient(const Tensor& features, const Tensor& gradient,
                                       const Coordinates& coordinates, Pooling pooling);

}  // namespace pumice::sparse
