#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"
#include "kernels/search/search.hpp"

namespace pumice::detail {

/// Runs one of the search functors on items 0 to `count`. Listing a functor here is all that a
/// back end needs.
struct SearchJob {
  std::int64_t count;
  std::variant<SearchRadius<float>, SearchRadius<double>> functor;
};

template <class Functor>
void run_search_kernel(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count > 0) submit(stream, SearchJob{count, functor});
}

}  // namespace pumice::detail
