#pragma once

#include <pumice/export.hpp>

namespace pumice::detail {

/// A team is the items that work on one matrix: this one, or a back end's work-group. All members
/// call each of its functions together, and get the same result.
struct TeamOfOne {
  static constexpr int size = 1;
  PUMICE_HD int rank() const { return 0; }
  /// Makes each member's writes visible to the others.
  PUMICE_HD void meet() const {}
  template <class T>
  PUMICE_HD T sum(T value) const {
    return value;
  }
  template <class T>
  PUMICE_HD T max(T value) const {
    return value;
  }
};

/// Calls `body(i, j)` for this member's share of a grid. Neighbouring members differ in `j`.
template <class Team, class Body>
PUMICE_HD void for_own_cells(const Team& team, int height, int width, const Body& body) {
  if constexpr (Team::size == 1) {
    for (int i = 0; i < height; ++i) {
      for (int j = 0; j < width; ++j) body(i, j);
    }
  } else {
    for (int cell = team.rank(); cell < height * width; cell += Team::size) {
      body(cell / width, cell % width);
    }
  }
}

template <class T>
PUMICE_HD void exchange(T& a, T& b) {
  const T held = a;
  a = b;
  b = held;
}

}  // namespace pumice::detail
