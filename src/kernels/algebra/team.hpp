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

template <class T>
PUMICE_HD void exchange(T& a, T& b) {
  const T held = a;
  a = b;
  b = held;
}

}  // namespace pumice::detail
