#pragma once

#include <cstdint>
#include <type_traits>

#include <pumice/export.hpp>

namespace pumice::detail {

/// What elements of type `T` are summed in.
template <class T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

struct alignas(8) EdgeLink {
  std::int32_t source;
  std::int32_t next;  ///< A later edge with the same output and tap, or -1.
};

/// Says what an entry of a tap table means. Without links it is an input row. With them it is the
/// first edge of a chain, and stands for the weighted sum of the chain's input rows.
struct EdgeChains {
  const EdgeLink* links;
  const void* weights;  ///< In SumOf the features' type. Null for all ones.

  /// Calls `visit(input row, weight)`, in list order. A negative entry has no rows.
  template <class Sum, class Visit>
  PUMICE_HD void for_each_source(std::int32_t entry, const Visit& visit) const {
    while (entry >= 0) {
      const EdgeLink link = links != nullptr ? links[entry] : EdgeLink{entry, -1};
      visit(std::int64_t{link.source},
            weights != nullptr ? static_cast<const Sum*>(weights)[entry] : Sum{1});
      entry = link.next;
    }
  }
};

}  // namespace pumice::detail
