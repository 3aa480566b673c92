#pragma once

// From the two points of an edge to its place in the filter.

#include <limits>
#include <numbers>

#include "core/formulas/formula.hpp"
#include "kernels/geometry/lists.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

/// An edge's place, counted in taps along x, y and z, and never past the outer ones. It gives each
/// tap `weight` times the product, over the axes, of 1 less its distance, where that is positive.
/// Every kind of interpolation comes down to this, so an edge's eight corners are never stored.
template <class T>
struct alignas(16) Place {
  T at[3];
  T weight;
};

// Each mapping takes a ball about the origin to the cube around it, whatever its radius.

template <class T>
PUMICE_HD void stretch_along_ray(T (&p)[3]) {
  const T largest = greater(math::fabs(p[0]), greater(math::fabs(p[1]), math::fabs(p[2])));
  const T radius = math::sqrt(p[0] * p[0] + p[1] * p[1] + p[2] * p[2]);
  const T stretch = radius / greater(largest, std::numeric_limits<T>::min());
  for (T& coordinate : p) coordinate *= stretch;
}

/// Keeps ratios of volumes. The polar caps become the cylinder's ends.
template <class T>
PUMICE_HD void ball_to_cylinder(T (&p)[3]) {
  const T planar = p[0] * p[0] + p[1] * p[1];
  const T radius = math::sqrt(planar + p[2] * p[2]);
  if (radius == 0) return;
  const bool is_in_cap = T{1.25} * p[2] * p[2] > planar;
  const T stretch = is_in_cap ? math::sqrt(3 * radius / (radius + math::fabs(p[2])))
                              : radius / math::sqrt(planar);
  p[0] *= stretch;
  p[1] *= stretch;
  p[2] = is_in_cap ? math::copysign(radius, p[2]) : T{1.5} * p[2];
}

/// Keeps ratios of areas. Each quarter of a circle becomes a side of a square, at an even pace.
template <class T>
PUMICE_HD void disc_to_square(T& x, T& y) {
  constexpr T per_eighth_turn = 4 * std::numbers::inv_pi_v<T>;
  const T radius = math::sqrt(x * x + y * y);
  if (radius == 0) return;
  const bool is_along_x = math::fabs(y) <= math::fabs(x);
  const T larger = is_along_x ? x : y;
  const T side = math::copysign(radius, larger);
  const T along = side * per_eighth_turn * math::atan((is_along_x ? y : x) / larger);
  x = is_along_x ? side : along;
  y = is_along_x ? along : side;
}

/// A sparse::FilterPlacement's rule, for one size of filter.
template <class T>
struct PlacementRule {
  int size[3];
  /// [centres, 3], with a stride of 0 along an axis that is shared.
  RowArray<const T> extents;
  int extent_step;
  /// Null for zeros.
  const T* offset;
  bool aligns_corners;
  bool stretches_along_rays;
  bool keeps_volumes;
  bool takes_nearest;
  bool has_zero_border;

  /// Turns a displacement from a centre into a place. Returns false if there is none.
  PUMICE_HD bool locate(std::int64_t centre, Place<T>& place) const {
    bool is_valid = true;
    PUMICE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const T extent = extents[centre][axis * extent_step];
      is_valid &= extent > 0;
      place.at[axis] /= extent;
    }
    if (stretches_along_rays) stretch_along_ray(place.at);
    if (keeps_volumes) {
      ball_to_cylinder(place.at);
      disc_to_square(place.at[0], place.at[1]);
    }
    PUMICE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const auto last = static_cast<T>(size[axis] - 1);
      const T shift = last / 2 + (offset != nullptr ? offset[axis] : 0);
      const T wanted = place.at[axis] * (aligns_corners ? last : last + 1) + shift;
      is_valid &= math::fabs(wanted) <= std::numeric_limits<T>::max();
      // In this order, a NaN becomes 0.
      const T inside = lesser(greater(T{0}, wanted), last);
      if (has_zero_border) place.weight *= greater(T{0}, 1 - math::fabs(wanted - inside));
      place.at[axis] =
          takes_nearest ? static_cast<T>(static_cast<int>(2 * inside + 1) / 2) : inside;
    }
    return is_valid;
  }
};

/// Item: a row. An edge that has no place is noted as a bad tap.
template <class Position, class T>
struct PlaceEdges {
  static constexpr int cost = 800;
  ListRows list;
  RowArray<const Position> out_positions;
  RowArray<const Position> inp_positions;
  bool centres_on_inputs;
  PlacementRule<T> rule;
  /// Null for all ones.
  const T* weights;
  Place<T>* places;
  ListFindings* findings;

  PUMICE_HD void operator()(std::int64_t row) const {
    if (!list.is_usable()) return;
    const Position* output = out_positions[row];
    const T sign = centres_on_inputs ? -1 : 1;
    for (std::int64_t e = list.splits[row], end = list.splits[row + 1]; e < end; ++e) {
      const std::int64_t source = list.index[e];
      if (source < 0 || source >= list.sources) {
        ListFindings::note(findings->bad_index, e);
        continue;
      }
      const auto apart = [&](int axis) {
        return sign * static_cast<T>(inp_positions[source][axis] - output[axis]);
      };
      Place<T> place{{apart(0), apart(1), apart(2)}, weights != nullptr ? weights[e] : 1};
      if (!rule.locate(centres_on_inputs ? source : row, place)) {
        ListFindings::note(findings->bad_tap, e);
      }
      places[e] = place;
    }
  }
};

}  // namespace pumice::detail
