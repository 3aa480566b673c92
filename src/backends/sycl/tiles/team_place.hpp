#pragma once

namespace pumice::detail::sycl_target {

/// This many neighbouring items read the same few vectors of local memory, and branch alike. That
/// is quickest where sub-groups are no larger, and correct whatever their size.
inline constexpr int team_items = 32;

/// An item's place in its team. Each four neighbours form a square, so they share the loads of both
/// operands.
template <int Rows>
struct TeamPlace {
  static constexpr int rows = Rows;
  static constexpr int columns = team_items / Rows;

  explicit TeamPlace(unsigned id)
      : row(static_cast<int>(id % team_items / (2 * columns) * 2 + id / 2 % 2)),
        column(static_cast<int>(id / 4 % (columns / 2) * 2 + id % 2)) {}

  int row;
  int column;
};

}  // namespace pumice::detail::sycl_target
