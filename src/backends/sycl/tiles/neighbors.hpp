#pragma once

#include <sycl/sycl.hpp>

#include <pumice/kernel/walk.hpp>

namespace pumice::detail::sycl_target {

/// Joins the values of the items whose numbers differ only in the bits from `first_bit` up to
/// `end_bit`. The whole group calls it, with room for a value each. Sub-groups of any size give the
/// same result.
template <class V, class Join>
PUMICE_IN_KERNEL V join_neighbors(sycl::nd_item<1> item, V* room, V value, int first_bit,
                                  int end_bit, const Join& join) {
  const sycl::sub_group team = item.get_sub_group();
  const auto id = static_cast<unsigned>(item.get_local_id(0));
  for (unsigned distance = 1U << first_bit; distance < 1U << end_bit; distance *= 2) {
    if (distance < team.get_max_local_range()[0]) {
      value = join(value, sycl::permute_group_by_xor(team, value, distance));
      continue;
    }
    sycl::group_barrier(item.get_group());
    room[id] = value;
    sycl::group_barrier(item.get_group());
    value = join(value, room[id ^ distance]);
  }
  return value;
}

}  // namespace pumice::detail::sycl_target
