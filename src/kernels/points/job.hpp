#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"

namespace pumice::detail {

/// Runs one of the point functors on items 0 to `count`. Listing a functor here is all that a
/// back end needs.
struct PointJob {
  std::int64_t count;
  std::variant<std::monostate> functor;
};

template <class Functor>
void run_point_kernel(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count > 0) submit(stream, PointJob{count, functor});
}

}  // namespace pumice::detail
