#include "io/las_values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "core/fail.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using Scaling = LasDimension::Scaling;

/// A contiguous float64 form of a column, which copies only if it must.
class Doubles {
 public:
  explicit Doubles(const Tensor& column) : tensor_(column.astype(DType::float64).contiguous()) {}
  std::span<const double> values() const {
    return {tensor_.data<double>(), static_cast<std::size_t>(tensor_.size())};
  }

 private:
  Tensor tensor_;
};

/// Whether each value is a whole number that the integer dimension holds.
bool are_in_range(std::span<const double> values, const LasDimension& dimension) {
  const int bits = dimension.bits > 0 ? dimension.bits : 8 * itemsize(dimension.dtype);
  const double end = std::ldexp(1, is_unsigned(dimension.dtype) ? bits : bits - 1);
  const double first = is_unsigned(dimension.dtype) ? 0 : -end;
  return std::ranges::all_of(values, [&](double value) {
    return value >= first && value < end && value == std::rint(value);
  });
}

double stored(double value, Scaling scaling) {
  return std::rint((value - scaling.offset) / scaling.scale);
}

/// How far storing moves a value, or 0 if that is within the rounding of its own dtype.
double change(double value, Scaling scaling, DType dtype) {
  const double restored = stored(value, scaling) * scaling.scale + scaling.offset;
  if (dtype == DType::float32 && static_cast<float>(restored) == value) return 0;
  const double noise = 0x1p-50 * std::max(std::abs(value), std::abs(scaling.offset));
  return std::abs(restored - value) <= noise ? 0 : std::abs(restored - value);
}

bool reaches(Scaling scaling, double low, double high) {
  const auto fits = [&](double value) {
    return stored(value, scaling) >= INT32_MIN && stored(value, scaling) <= INT32_MAX;
  };
  return fits(low) && fits(high);
}

Scaling choose_scaling(std::span<const double> values, DType dtype, double low, double high) {
  constexpr int usual_digits = 3;
  constexpr int most_digits = 12;
  const auto with = [&](int digits) {
    return Scaling{std::pow(10.0, -digits), std::rint(low / 2 + high / 2)};
  };
  const auto keeps_all = [&](Scaling scaling) {
    return std::ranges::all_of(values, [&](double v) { return change(v, scaling, dtype) == 0; });
  };
  int digits = usual_digits;
  while (digits > -std::numeric_limits<double>::max_exponent10 &&
         !reaches(with(digits), low, high)) {
    --digits;
  }
  while (digits < most_digits && reaches(with(digits + 1), low, high) && !keeps_all(with(digits))) {
    ++digits;
  }
  return with(digits);
}

std::optional<Tensor> scaled_values(const Tensor& values, const LasDimension& dimension) {
  const Scaling scaling = *dimension.scaling;
  const Tensor raw = values.astype(DType::float64).copy();
  const std::span<double> span(raw.data<double>(), raw.size());
  for (double& value : span) {
    if (is_floating(dimension.dtype)) {
      value = (value - scaling.offset) / scaling.scale;
    } else if (change(value, scaling, values.dtype()) == 0) {
      value = stored(value, scaling);
    } else {
      return std::nullopt;
    }
  }
  if (is_integer(dimension.dtype) && !are_in_range(span, dimension)) return std::nullopt;
  return raw.astype(dimension.dtype);
}

}  // namespace

std::optional<Tensor> stored_values(const Tensor& values, const LasDimension& dimension) {
  if (dimension.scaling) return scaled_values(values, dimension);
  if (values.dtype() == dimension.dtype && dimension.bits == 0) return values;
  if (values.dtype() == dimension.dtype) {
    const Tensor bytes = values.contiguous();
    const std::span span(bytes.data<std::uint8_t>(), bytes.size());
    const bool fits = std::ranges::all_of(span, [&](int v) { return v >> dimension.bits == 0; });
    return fits ? std::optional(bytes) : std::nullopt;
  }
  if (is_integer(dimension.dtype) && !are_in_range(Doubles(values).values(), dimension)) {
    return std::nullopt;
  }
  const Tensor cast = values.astype(dimension.dtype);
  return largest_change(values, cast) == 0 ? std::optional(cast) : std::nullopt;
}

StoredAxis stored_axis(const Field& axis, std::optional<Scaling> given, Losses& losses) {
  const DType dtype = axis.values.dtype();
  const Doubles doubles(axis.values);
  const std::span<const double> values = doubles.values();
  const double low = values.empty() ? 0 : std::ranges::min(values);
  const double high = values.empty() ? 0 : std::ranges::max(values);
  const bool keeps_given = given && (values.empty() || reaches(*given, low, high));
  StoredAxis result{empty({std::ssize(values)}, DType::int32),
                    keeps_given ? *given : choose_scaling(values, dtype, low, high)};
  if (given && !keeps_given) {
    losses.push_back("changed the scale and offset of " + in_quotes(axis.name) +
                     ", which did not reach the points");
  }
  auto* target = result.values.data<std::int32_t>();
  double largest = 0;
  for (const double value : values) {
    *target++ = static_cast<std::int32_t>(stored(value, result.scaling));
    largest = std::max(largest, change(value, result.scaling, dtype));
  }
  if (largest > 0) {
    losses.push_back(join_text("rounded ", in_quotes(axis.name), " to steps of ",
                               result.scaling.scale, ", since LAS stores integers"));
  }
  return result;
}

std::optional<Tensor> stretched_values(const Tensor& values) {
  const bool is_byte = values.dtype() == DType::uint8;
  if (!is_byte && !is_floating(values.dtype())) return std::nullopt;
  Tensor result = empty({values.size()}, DType::uint16);
  auto* target = result.data<std::uint16_t>();
  const Doubles doubles(values);
  for (const double value : doubles.values()) {
    const double stretched = std::rint(value * (is_byte ? 257 : 65535));
    if (std::isnan(stretched) || stretched < 0 || stretched > 65535) return std::nullopt;
    *target++ = static_cast<std::uint16_t>(stretched);
  }
  return result;
}

PointCloud finite_points(const PointCloud& cloud, Losses& losses) {
  std::vector<bool> is_kept(cloud.size(), true);
  for (const char* axis : {"x", "y", "z"}) {
    const Doubles doubles(cloud.at(axis));
    const std::span<const double> values = doubles.values();
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (!std::isfinite(values[row])) is_kept[row] = false;
    }
  }
  const std::int64_t kept = std::ranges::count(is_kept, true);
  if (kept == cloud.size()) return cloud;
  losses.push_back(join_text("left out ", cloud.size() - kept,
                             " point(s) whose position is not finite, which LAS cannot hold"));
  PointCloud result;
  result.metadata() = cloud.metadata();
  for (const Field& field : cloud.fields()) {
    const Tensor values = empty({kept}, field.values.dtype());
    const int size = itemsize(values.dtype());
    auto* target = static_cast<char*>(values.data());
    for (std::int64_t row = 0; row < cloud.size(); ++row) {
      if (is_kept[row]) target = std::copy_n(element_at(field.values, row), size, target);
    }
    result.add(field.name, values);
  }
  return result;
}

}  // namespace pumice::detail
