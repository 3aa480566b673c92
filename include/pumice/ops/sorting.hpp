#pragma once

#include <cstdint>
#include <optional>

#include <pumice/ops/operand.hpp>

// Sorts are stable, ascend by default, always put NaN last, and take up to 2^31 - 1 elements.
namespace pumice {

enum class SortOrder : std::uint8_t { ascending, descending };

PUMICE_API Tensor sort(const Tensor& a, int axis = -1);
PUMICE_API Tensor sort(const Tensor& a, int axis, SortOrder order);
/// The int64 positions along `axis` that would sort it.
PUMICE_API Tensor argsort(const Tensor& a, int axis = -1);
PUMICE_API Tensor argsort(const Tensor& a, int axis, SortOrder order);

/// Whether a value goes before or after the elements that equal it.
enum class SearchSide : std::uint8_t { left, right };

/// The int64 position at which each value would go into an ascending vector.
PUMICE_API Tensor searchsorted(const Tensor& sorted, const Operand& values,
                               SearchSide side = SearchSide::left);
/// Whether each element of `a` equals one of `set`, which may have any shape.
PUMICE_API Tensor isin(const Tensor& a, const Tensor& set);

/// The distinct elements, or the distinct slices along `axis`, sorted. All NaNs count as one value.
/// Waits for the stream.
PUMICE_API Tensor unique(const Tensor& a, std::optional<int> axis = {});
/// Without `equal_nan`, each NaN is a value of its own, as in the Array API.
PUMICE_API Tensor unique(const Tensor& a, std::optional<int> axis, bool equal_nan);

struct UniqueResult {
  Tensor values;
  Tensor indices;          ///< Where each value first occurs.
  Tensor inverse_indices;  ///< Which value each element, or each slice, is.
  Tensor counts;
};

PUMICE_API UniqueResult unique_all(const Tensor& a, std::optional<int> axis = {});
PUMICE_API UniqueResult unique_all(const Tensor& a, std::optional<int> axis, bool equal_nan);

}  // namespace pumice
