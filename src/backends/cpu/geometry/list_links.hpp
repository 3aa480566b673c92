#pragma once

#include <cstdint>

#include "kernels/geometry/lists.hpp"

namespace pumice::detail::cpu_target {

// Each runs a range of its functor's items.
void link_edges(const LinkEdges* given, std::int64_t begin, std::int64_t end);
void unlink_entries(const UnlinkEntries* job, std::int64_t begin, std::int64_t end);

}  // namespace pumice::detail::cpu_target
