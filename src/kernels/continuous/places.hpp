#pragma once

// From the two points of an edge to its place in the filter.

#include <limits>
#include <numbers>

#include "core/formulas/formula.hpp"
#include "kernels/geometry/lists.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

template <class T>
struct Xyz {
  T x;
  T y;
  T z;
};

/// An edge's place, counted in taps along each axis, and never past the outer ones. It gives each
/// tap `weight` times the product, over the axes, of 1 less its distance, where that is positive.
/// Every kind of interpolation comes down to this, so an edge's eight corners are never stored.
template <class T>
struct alignas(16) Place {
  T x;
  T y;
  T z;
  T weight;
};

/// Exact, and without a branch, which a CPU could not predict.
template <class T>
PUMICE_HD inline T positive_part(T value) {
  return value / 2 + math::fabs(value / 2);
}

/// Along one axis.
template <class T>
PUMICE_HD inline T tap_share(T place, T tap) {
  return positive_part(1 - math::fabs(place - tap));
}

// Both mappings take a ball about the origin to the cube around it, whatever its radius.

template <class T>
PUMICE_HD inline Xyz<T> stretched_along_ray(Xyz<T> p) {
  const T largest = greater(math::fabs(p.x), greater(math::fabs(p.y), math::fabs(p.z)));
  const T radius = math::sqrt(p.x * p.x + p.y * p.y + p.z * p.z);
  const T stretch = radius / (largest + std::numeric_limits<T>::min());
  return {p.x * stretch, p.y * stretch, p.z * stretch};
}

/// The arctangent of a slope from -1 to 1, in eighths of a turn.
template <class T>
PUMICE_HD inline T eighth_turns(T slope) {
  return 4 * std::numbers::inv_pi_v<T> * math::atan(slope);
}
/// A fit within 2e-7, which unlike a call can be vectorised.
PUMICE_HD inline float eighth_turns(float slope) {
  constexpr float terms[] = {0.0036084428F, -0.020378238F, 0.054224227F, -0.09543498F, 0.13543136F,
                             -0.18083274F,  0.25455222F,   -0.42440978F, 1.2732395F};
  float sum = 0;
  PUMICE_UNROLL
  for (const float term : terms) sum = sum * (slope * slope) + term;
  return sum * slope;
}

/// By way of a cylinder along z, whose ends are the ball's polar caps. Each quarter of a circle of
/// it then becomes a side of a square, at an even pace.
template <class T>
PUMICE_HD inline Xyz<T> with_even_volumes(Xyz<T> p) {
  const T planar = p.x * p.x + p.y * p.y;
  if (planar == 0) return p;
  const T radius = math::sqrt(planar + p.z * p.z);
  const bool is_in_cap = T{1.25} * p.z * p.z > planar;
  const T from_axis =
      is_in_cap ? math::sqrt(3 * radius / (radius + math::fabs(p.z)) * planar) : radius;
  const T height = is_in_cap ? math::copysign(radius, p.z) : T{1.5} * p.z;

  const bool is_along_x = math::fabs(p.y) <= math::fabs(p.x);
  const T larger = is_along_x ? p.x : p.y;
  const T side = math::copysign(from_axis, larger);
  const T along = side * eighth_turns((is_along_x ? p.y : p.x) / larger);
  return {is_along_x ? side : along, is_along_x ? along : side, height};
}

/// A sparse::FilterPlacement's rule, for one size of filter.
template <class T>
struct PlacementRule {
  /// The number of the last tap.
  Xyz<T> last;
  /// The taps in one extent.
  Xyz<T> scale;
  bool stretches_along_rays;
  bool keeps_volumes;
  bool takes_nearest;
  bool has_zero_border;

  /// From a displacement to a place in taps.
  PUMICE_HD Xyz<T> in_taps(Xyz<T> apart, Xyz<T> extent, Xyz<T> centre) const {
    Xyz<T> p{apart.x / extent.x, apart.y / extent.y, apart.z / extent.z};
    if (stretches_along_rays) p = stretched_along_ray(p);
    if (keeps_volumes) p = with_even_volumes(p);
    return {centre.x + p.x * scale.x, centre.y + p.y * scale.y, centre.z + p.z * scale.z};
  }

  /// `wanted` may lie outside the filter.
  PUMICE_HD Place<T> place_at(Xyz<T> wanted, T weight) const {
    const Xyz<T> p{clamped(wanted.x, last.x), clamped(wanted.y, last.y), clamped(wanted.z, last.z)};
    if (takes_nearest) return {nearest(p.x), nearest(p.y), nearest(p.z), weight};
    if (has_zero_border) {
      weight *= tap_share(wanted.x, p.x) * tap_share(wanted.y, p.y) * tap_share(wanted.z, p.z);
    }
    return {p.x, p.y, p.z, weight};
  }

 private:
  PUMICE_HD static T clamped(T at, T high) { return positive_part(lesser(at, high)); }
  PUMICE_HD static T nearest(T at) { return static_cast<T>(static_cast<int>(2 * at + 1) >> 1); }
};

template <class T>
PUMICE_HD inline bool has_place(Xyz<T> wanted, Xyz<T> extent) {
  // NaN unless all three are finite.
  const T zero = (wanted.x + wanted.y + wanted.z) * 0;
  return lesser(extent.x, lesser(extent.y, extent.z)) + zero > 0;
}

/// Item: a row. An edge that has no place is noted as a bad tap.
template <class Position, class T>
struct PlaceEdges {
  ListRows list;
  EdgeFactors<T> factors;
  RowArray<const Position> out_positions;
  RowArray<const Position> inp_positions;
  bool centres_on_inputs;
  /// [centres, 3], with a stride of 0 along an axis that is shared.
  RowArray<const T> extents;
  std::int64_t extent_step;
  /// Null for zeros.
  const T* offset;
  PlacementRule<T> rule;
  Place<T>* places;
  ListFindings* findings;

  struct Edge {
    /// From the filter's centre to the other point.
    Xyz<T> apart;
    Xyz<T> extent;
    T weight;
  };

  PUMICE_HD void operator()(std::int64_t row) const {
    if (!list.is_usable()) return;
    const Xyz<T> centre = centre_in_taps();
    for_each_edge(row, [&](std::int64_t e, const Edge& edge) {
      const Xyz<T> wanted = rule.in_taps(edge.apart, edge.extent, centre);
      places[e] = rule.place_at(wanted, edge.weight);
      if (!has_place(wanted, edge.extent)) ListFindings::note(findings->bad_tap, e);
    });
  }

  PUMICE_HD Xyz<T> centre_in_taps() const {
    const auto shift = [&](int axis) { return offset != nullptr ? offset[axis] : 0; };
    return {rule.last.x / 2 + shift(0), rule.last.y / 2 + shift(1), rule.last.z / 2 + shift(2)};
  }

  /// An edge with a bad index is noted, and visited as one of no length.
  template <class Visit>
  PUMICE_HD void for_each_edge(std::int64_t row, const Visit& visit) const {
    const T row_factor = factors.of_row(list, row, [](std::int64_t /*edge*/) { return true; });
    const Xyz<Position> output{out_positions[row][0], out_positions[row][1], out_positions[row][2]};
    const T sign = centres_on_inputs ? -1 : 1;
    for (std::int64_t e = list.splits[row], end = list.splits[row + 1]; e < end; ++e) {
      const std::int64_t source = list.index[e];
      if (source < 0 || source >= list.sources) {
        ListFindings::note(findings->bad_index, e);
        visit(e, Edge{{}, {1, 1, 1}, 0});
        continue;
      }
      const Position* input = inp_positions[source];
      const T* sides = extents[centres_on_inputs ? source : row];
      visit(e, Edge{{sign * static_cast<T>(input[0] - output.x),
                     sign * static_cast<T>(input[1] - output.y),
                     sign * static_cast<T>(input[2] - output.z)},
                    {sides[0], sides[extent_step], sides[2 * extent_step]},
                    factors.weight(row_factor, e, source)});
    }
  }
};

}  // namespace pumice::detail
