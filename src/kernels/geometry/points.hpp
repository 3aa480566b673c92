#pragma once

// What a model does to each point before it has a voxel, and to its scores afterwards.

#include <cmath>

#include <pumice/kernel/atomic.hpp>

#include "core/device_code.hpp"
#include "core/integer_math.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

template <class Real>
PUMICE_HD bool is_finite_number(Real value) {
  return value * 0 == 0;
}

/// A matrix of float32 or float64, whose rows may have gaps between them.
struct RealRows {
  void* values;
  std::int64_t stride;
  bool is_float64;

  PUMICE_HD double load(std::int64_t row, int column) const {
    const std::int64_t at = row * stride + column;
    return is_float64 ? static_cast<double*>(values)[at] : static_cast<float*>(values)[at];
  }
  PUMICE_HD void store(std::int64_t row, int column, double value) const {
    const std::int64_t at = row * stride + column;
    if (is_float64) {
      static_cast<double*>(values)[at] = value;
    } else {
      static_cast<float*>(values)[at] = static_cast<float>(value);
    }
  }
};

/// One change to the positions. It computes in float64.
struct PositionStep {
  enum class Kind : std::uint8_t { scale, clip, crop, center };
  /// The place in the cloud's bounding box that centring moves to 0.
  enum class Anchor : std::uint8_t { none, middle, least };

  Kind kind = Kind::scale;
  Anchor anchor[3]{};
  /// Whether the result is rounded to float32.
  bool is_float32 = false;
  double factor[3]{};
  double low[3]{};
  double high[3]{};
  /// For centring, the greatest `ordered` form of minus each coordinate, and of each coordinate.
  std::uint64_t extremes[2][3]{};

  /// An integer above 0 that sorts as the number does.
  PUMICE_HD static std::uint64_t ordered(double value) {
    const auto bits = bit_cast<std::uint64_t>(value);
    return bits >> 63 != 0 ? ~bits : bits | std::uint64_t{1} << 63;
  }
  PUMICE_HD static double number(std::uint64_t form) {
    return bit_cast<double>(form >> 63 != 0 ? form << 1 >> 1 : ~form);
  }
  PUMICE_HD double rounded(double value) const {
    return is_float32 ? static_cast<float>(value) : value;
  }

  /// Returns whether the point is kept.
  PUMICE_HD bool apply(double& value, int axis) const {
    switch (kind) {
      case Kind::scale: value = rounded(value * factor[axis]); break;
      case Kind::clip: value = lesser(high[axis], greater(low[axis], value)); break;
      case Kind::crop: return value >= rounded(low[axis]) && value <= rounded(high[axis]);
      case Kind::center: {
        if (anchor[axis] == Anchor::none) break;
        const double least = -number(extremes[0][axis]);
        const double middle = rounded(least + number(extremes[1][axis])) / 2;
        value = rounded(value - (anchor[axis] == Anchor::least ? least : middle));
        break;
      }
    }
    return true;
  }
};

/// How one of a point's channels is made.
struct ChannelSource {
  enum class Kind : std::uint8_t { fill, position, field };

  Kind kind = Kind::fill;
  bool takes_tanh = false;
  /// The axis, or the column among the fields.
  std::int32_t column = 0;
  float fill = 0;
  float divisor = 1;
  float bias = 0;
};

/// What the host reads back about a cloud. All zeros is the state before any point.
struct PointCounts {
  std::uint32_t not_finite;
  /// The complement of the first point with a channel beyond the limit, or 0.
  std::uint32_t too_large;
  std::int32_t voxels;
  /// The points that have a cell, and those of them whose voxel is beyond the cap.
  std::int32_t placed;
  std::int32_t capped;
};

/// A cloud as it was given, and what is to be made of it.
struct RawPoints {
  enum class Fate : std::uint8_t { kept, not_finite, cropped };

  RealRows positions;
  RealRows fields;
  const PositionStep* steps;
  int step_count;
  const ChannelSource* channels;
  int channel_count;

  /// Gives the point's position after the steps.
  PUMICE_HD Fate load(std::int64_t point, double (&position)[3]) const {
    bool is_finite = true;
    for (int axis = 0; axis < 3; ++axis) {
      position[axis] = positions.load(point, axis);
      is_finite &= is_finite_number(position[axis]);
    }
    for (int c = 0; c < channel_count; ++c) {
      if (channels[c].kind != ChannelSource::Kind::field) continue;
      is_finite &= is_finite_number(static_cast<float>(fields.load(point, channels[c].column)));
    }
    if (!is_finite) return Fate::not_finite;
    bool is_kept = true;
    for (int step = 0; step < step_count; ++step) {
      for (int axis = 0; axis < 3; ++axis) is_kept &= steps[step].apply(position[axis], axis);
    }
    return is_kept ? Fate::kept : Fate::cropped;
  }

  PUMICE_HD float channel(std::int64_t point, const double (&position)[3], int c) const {
    const ChannelSource& source = channels[c];
    float value = source.fill;
    if (source.kind == ChannelSource::Kind::field) {
      value = static_cast<float>(fields.load(point, source.column));
    }
    for (int axis = 0; axis < 3; ++axis) {
      if (source.kind != ChannelSource::Kind::position || source.column != axis) continue;
      value = static_cast<float>(position[axis]);
    }
    value = value / source.divisor + source.bias;
    return source.takes_tanh ? std::tanh(value) : value;
  }
};

/// Item: `points_per_item` neighbouring points. Finds the extremes for the step that follows
/// theirs.
struct FindExtremes {
  static constexpr int points_per_item = 16;
  static constexpr int cost = 30 * points_per_item;
  RawPoints points;
  std::int64_t count;
  PositionStep* next;

  PUMICE_HD void operator()(std::int64_t item) const {
    std::uint64_t seen[2][3]{};
    const std::int64_t end = lesser(count, (item + 1) * points_per_item);
    for (std::int64_t point = item * points_per_item; point < end; ++point) {
      double position[3];
      if (points.load(point, position) != RawPoints::Fate::kept) continue;
      for (int axis = 0; axis < 3; ++axis) {
        seen[0][axis] = greater(seen[0][axis], PositionStep::ordered(-position[axis]));
        seen[1][axis] = greater(seen[1][axis], PositionStep::ordered(position[axis]));
      }
    }
    for (int i = 0; i < 6; ++i) {
      std::uint64_t* extreme = &next->extremes[i / 3][i % 3];
      const std::uint64_t own = seen[i / 3][i % 3];
      if (own > kernel::atomic_load(extreme)) kernel::atomic_max(extreme, own);
    }
  }
};

/// Item: a point. Writes its position and its channels, which may replace what they were made from.
/// The x of a point that is left out is NaN.
struct PreparePoints {
  static constexpr int cost = 60;
  RawPoints points;
  RealRows positions;
  RowArray<float> channels;
  /// The greatest magnitude that the network can take.
  float limit;
  PointCounts* counts;
  /// Whether a point beyond the limit counts as not finite, instead of being reported.
  bool skips_too_large = false;

  PUMICE_HD void operator()(std::int64_t point) const {
    double position[3];
    RawPoints::Fate fate = points.load(point, position);
    bool fits = true;
    for (int c = 0; c < points.channel_count && fate == RawPoints::Fate::kept; ++c) {
      const float value = channels[point][c] = points.channel(point, position, c);
      if (!is_finite_number(value)) fate = RawPoints::Fate::not_finite;
      fits &= value <= limit && value >= -limit;
    }
    if (!fits && skips_too_large) fate = RawPoints::Fate::not_finite;
    if (fate == RawPoints::Fate::not_finite) kernel::atomic_add(&counts->not_finite, 1U);
    if (fate == RawPoints::Fate::kept && !fits) {
      kernel::atomic_max(&counts->too_large, ~static_cast<std::uint32_t>(point));
    }
    if (fate != RawPoints::Fate::kept) position[0] = bit_cast<double>(~std::uint64_t{0});
    for (int axis = 0; axis < 3; ++axis) positions.store(point, axis, position[axis]);
  }
};

/// Item: a row of scores. Its class is the first highest, or -1 if one is NaN.
struct PickClasses {
  static constexpr int cost = 100;
  RowArray<const float> scores;
  int channels;
  std::int32_t* classes;
  /// The class's softmax probability. May be null.
  float* confidence;

  PUMICE_HD void operator()(std::int64_t row) const {
    const float* own = scores[row];
    int best = 0;
    float highest = own[0];
    bool has_nan = false;
    for (int c = 0; c < channels; ++c) {
      has_nan |= std::isnan(own[c]);
      best = own[c] > highest ? c : best;
      highest = greater(highest, own[c]);
    }
    classes[row] = has_nan ? -1 : best;
    if (confidence == nullptr) return;
    float sum = 0;
    for (int c = 0; c < channels; ++c) sum += std::exp(own[c] - highest);
    confidence[row] = 1 / sum;
  }
};

}  // namespace pumice::detail
