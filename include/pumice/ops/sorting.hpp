#pragma once

#include <optional>

#include <pumice/tensor.hpp>

// Sorts are stable and ascending, put NaN last, and take up to 2^31 - 1 elements.
namespace pumice {

PUMICE_API Tensor sort(const Tensor& a, int axis = -1);
/// The int64 positions along `axis` that would sort it.
PUMICE_API Tensor argsort(const Tensor& a, int axis = -1);

/// The distinct elements, or the distinct slices along `axis`, sorted. All NaNs count as one value.
/// Waits for the stream.
PUMICE_API Tensor unique(const Tensor& a, std::optional<int> axis = {});

struct UniqueResult {
  Tensor values;
  Tensor indices;          ///< Where each value first occurs.
  Tensor inverse_indices;  ///< Which value each element, or each slice, is.
  Tensor counts;
};

PUMICE_API UniqueResult unique_all(const Tensor& a, std::optional<int> axis = {});

}  // namespace pumice
