#pragma once

// From a sensor's packed points to positions and features.

#include "kernels/geometry/points.hpp"

namespace pumice::detail {

/// Where a point holds one value.
struct PackedField {
  enum class Kind : std::uint8_t { absent, signed_integer, unsigned_integer, real };

  std::int32_t offset = 0;
  Kind kind = Kind::absent;
  std::uint8_t bytes = 0;
  /// Brings an integer to its channel's scale.
  float divisor = 1;

  /// Byte by byte, since it may lie at any address.
  PUMICE_HD double load(const std::uint8_t* point, bool is_bigendian) const {
    const std::uint8_t* next = point + offset + (is_bigendian ? 0 : bytes - 1);
    std::uint64_t bits = 0;
    for (int i = 0; i < bytes; ++i) bits = bits << 8 | next[is_bigendian ? i : -i];
    if (kind == Kind::real) {
      return bytes == 4 ? bit_cast<float>(static_cast<std::uint32_t>(bits))
                        : bit_cast<double>(bits);
    }
    if (kind != Kind::signed_integer) return static_cast<double>(bits);
    const int spare = 64 - 8 * bytes;
    return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
  }
};

/// Item: a point. The x of one that is out of range is NaN.
struct UnpackPoints {
  RowArray<const std::uint8_t> points;
  bool is_bigendian;
  /// Those of x, y and z, and then of each channel.
  const PackedField* fields;
  int channels;
  double least_squared_range;
  double most_squared_range;
  RealRows positions;
  RowArray<float> features;

  PUMICE_HD void operator()(std::int64_t point) const {
    double squared_range = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const double value = fields[axis].load(points[point], is_bigendian);
      squared_range += value * value;
      positions.store(point, axis, value);
    }
    if (squared_range < least_squared_range || squared_range > most_squared_range) {
      positions.store(point, 0, bit_cast<double>(~std::uint64_t{0}));
    }
    for (int c = 0; c < channels; ++c) {
      const PackedField field = fields[3 + c];
      if (field.kind == PackedField::Kind::absent) continue;
      features[point][c] =
          static_cast<float>(field.load(points[point], is_bigendian)) / field.divisor;
    }
  }
};

}  // namespace pumice::detail
