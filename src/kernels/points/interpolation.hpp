#pragma once

// Weighted sums of a few sources for each point, between arrays whose channels come first:
// [batches, channels, sources] and [batches, channels, points].

#include "core/device_code.hpp"
#include "kernels/points/spans.hpp"

namespace pumice::detail {

/// The sources that each point takes from, and their weights. Three are stored as
/// [batches, points, 3], and eight as [batches, 8, points].
template <class Real, int Taps>
struct Stencil {
  /// The channels that an item takes together, to share the loads of the indices and weights.
  static constexpr int lanes = 4;

  const std::int32_t* indices;
  const Real* weights;
  std::int64_t points;
  std::int64_t sources;
  /// Each row is a batch.
  Spans channels;

  PUMICE_HD std::int64_t edge(std::int64_t batch, std::int64_t point, int tap) const {
    return Taps == 3 ? (batch * points + point) * Taps + tap
                     : (batch * Taps + tap) * points + point;
  }
  PUMICE_HD std::int32_t point_of(std::int32_t edge) const {
    return (Taps == 3 ? edge / Taps : edge) % static_cast<std::int32_t>(points);
  }
  /// The first of a span's rows, in an array whose rows have `length` elements.
  template <class T>
  PUMICE_HD T* rows(T* values, Spans::Span span, std::int64_t length) const {
    return values + (span.row * channels.length + span.begin) * length;
  }
};

/// Item: a span of the points of a span of channels.
template <class Real, int Taps>
struct Interpolate {
  Stencil<Real, Taps> stencil;
  Spans points;
  const Real* values;
  Real* out;

  PUMICE_HD void operator()(std::int64_t item) const {
    const Spans::Span own = points[item];
    const Spans::Span channels = stencil.channels[own.row];
    const Real* from = stencil.rows(values, channels, stencil.sources);
    Real* to = stencil.rows(out, channels, stencil.points);
    for (std::int64_t point = own.begin; point < own.end; ++point) {
      std::int32_t indices[Taps];
      Real weights[Taps];
      for (int tap = 0; tap < Taps; ++tap) {
        indices[tap] = stencil.indices[stencil.edge(channels.row, point, tap)];
        weights[tap] = stencil.weights[stencil.edge(channels.row, point, tap)];
      }
      for (int c = 0; c < stencil.lanes && c < channels.end - channels.begin; ++c) {
        const Real* row = from + c * stencil.sources;
        Real sum = weights[0] * row[indices[0]];
        for (int tap = 1; tap < Taps; ++tap) sum += weights[tap] * row[indices[tap]];
        to[c * stencil.points + point] = sum;
      }
    }
  }
};

/// The gradient on a CPU. Item: a span of channels, which it adds to `out` point by point.
template <class Real, int Taps>
struct ScatterToSources {
  Stencil<Real, Taps> stencil;
  const Real* gradient;
  Real* out;

  PUMICE_HD void operator()(std::int64_t item) const {
    Spans::Span channels = stencil.channels[item];
    if (channels.end - channels.begin == stencil.lanes) {
      return scatter<Stencil<Real, Taps>::lanes>(channels);
    }
    for (; channels.begin < channels.end; ++channels.begin) scatter<1>(channels);
  }

 private:
  template <int Lanes>
  PUMICE_HD void scatter(Spans::Span channels) const {
    const Real* from = stencil.rows(gradient, channels, stencil.points);
    Real* to = stencil.rows(out, channels, stencil.sources);
    for (std::int64_t point = 0; point < stencil.points; ++point) {
      Real own[Lanes];
      for (int c = 0; c < Lanes; ++c) own[c] = from[c * stencil.points + point];
      for (int tap = 0; tap < Taps; ++tap) {
        const std::int32_t source = stencil.indices[stencil.edge(channels.row, point, tap)];
        const Real weight = stencil.weights[stencil.edge(channels.row, point, tap)];
        for (int c = 0; c < Lanes; ++c) to[c * stencil.sources + source] += weight * own[c];
      }
    }
  }
};

/// The gradient on a GPU. Item: a source of a span of channels.
template <class Real, int Taps>
struct GatherAtSources {
  Stencil<Real, Taps> stencil;
  /// The edges, sorted by batch and source, and where those of each source start.
  const std::int32_t* order;
  const std::int64_t* splits;
  const Real* gradient;
  Real* out;

  PUMICE_HD void operator()(std::int64_t item) const {
    constexpr int lanes = Stencil<Real, Taps>::lanes;
    const Spans::Span channels = stencil.channels[item / stencil.sources];
    const std::int64_t source = item % stencil.sources;
    const std::int64_t count = channels.end - channels.begin;
    const std::int64_t* own = splits + channels.row * stencil.sources + source;
    const Real* from = stencil.rows(gradient, channels, stencil.points);
    Real sums[lanes] = {};
    for (std::int64_t i = own[0]; i < own[1]; ++i) {
      const std::int32_t point = stencil.point_of(order[i]);
      PUMICE_UNROLL
      for (int c = 0; c < lanes; ++c) {
        if (c < count) sums[c] += stencil.weights[order[i]] * from[c * stencil.points + point];
      }
    }
    Real* to = stencil.rows(out, channels, stencil.sources);
    PUMICE_UNROLL
    for (int c = 0; c < lanes; ++c) {
      if (c < count) to[c * stencil.sources + source] = sums[c];
    }
  }
};

/// Item: a point of a batch. Finds the eight cells round it in a cube, and their weights.
template <class Real>
struct FindCorners {
  /// [batches, 3, points]
  const Real* coordinates;
  std::int64_t points;
  std::int32_t resolution;
  std::int32_t* indices;
  Real* weights;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t batch = item / points;
    const std::int64_t point = item - batch * points;
    std::int32_t below[3];
    Real rest[3];
    for (int axis = 0; axis < 3; ++axis) {
      // In this order, NaN stays, and so reaches the weights.
      const Real clamped =
          lesser(greater(coordinates[(batch * 3 + axis) * points + point], Real{0}),
                 static_cast<Real>(resolution - 1));
      below[axis] = clamped > 0 ? static_cast<std::int32_t>(clamped) : 0;
      rest[axis] = clamped - static_cast<Real>(below[axis]);
    }
    for (int corner = 0; corner < 8; ++corner) {
      std::int32_t index = 0;
      Real weight = 1;
      for (int axis = 0; axis < 3; ++axis) {
        const bool is_above = (corner >> (2 - axis) & 1) != 0;
        index = index * resolution + below[axis] + (is_above && rest[axis] > 0 ? 1 : 0);
        weight *= is_above ? rest[axis] : 1 - rest[axis];
      }
      indices[(batch * 8 + corner) * points + point] = index;
      weights[(batch * 8 + corner) * points + point] = weight;
    }
  }
};

}  // namespace pumice::detail
