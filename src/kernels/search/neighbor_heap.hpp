#pragma once

#include "kernels/search/probe.hpp"

namespace pumice::detail {

/// A binary heap in a row of the results, with the furthest neighbour on top.
template <class Real>
struct NeighborHeap {
  Real* distances;
  std::int32_t* indices;
  std::int64_t size;

  PUMICE_HD Neighbor<Real> operator[](std::int64_t i) const { return {distances[i], indices[i]}; }
  PUMICE_HD void set(std::int64_t i, Neighbor<Real> neighbor) const {
    distances[i] = neighbor.distance;
    indices[i] = neighbor.index;
  }

  /// Puts `neighbor` in the place of entry `hole`, or below it.
  PUMICE_HD void replace(std::int64_t hole, Neighbor<Real> neighbor) const {
    for (std::int64_t child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
      if (child + 1 < size && (*this)[child] < (*this)[child + 1]) ++child;
      if (!(neighbor < (*this)[child])) break;
      set(hole, (*this)[child]);
      hole = child;
    }
    set(hole, neighbor);
  }

  /// Makes a heap of entries in any order.
  PUMICE_HD void arrange() const {
    for (std::int64_t i = size / 2 - 1; i >= 0; --i) replace(i, (*this)[i]);
  }

  /// Leaves the nearest first.
  PUMICE_HD void sort() const {
    for (NeighborHeap rest = *this; --rest.size > 0;) {
      const Neighbor<Real> last = rest[rest.size];
      set(rest.size, rest[0]);
      rest.replace(0, last);
    }
  }
};

}  // namespace pumice::detail
