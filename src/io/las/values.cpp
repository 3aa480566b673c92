#include "io/las/values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/fail.hpp"
#include "io/parallel.hpp"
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

template <class T, class Holds>
bool all_values(std::span<T> values, const Holds& holds) {
  return all_rows(std::ssize(values), [=](std::int64_t row) { return holds(values[row]); });
}

/// Whether each value is a whole number that the integer dimension holds.
bool are_in_range(std::span<const double> values, const LasDimension& dimension) {
  const int bits = dimension.bits > 0 ? dimension.bits : 8 * itemsize(dimension.dtype);
  const double end = std::ldexp(1, is_unsigned(dimension.dtype) ? bits : bits - 1);
  const double first = is_unsigned(dimension.dtype) ? 0 : -end;
  return all_values(values, [=](double value) {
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

Scaling decimal_scaling(int digits, double low, double high) {
  return {std::pow(10.0, -digits), std::rint(low / 2 + high / 2)};
}

/// Earlier values within the same bounds took `least_digits`.
int choose_digits(std::span<const double> values, DType dtype, double low, double high,
                  int least_digits) {
  constexpr int usual_digits = 3;
  constexpr int most_digits = 12;
  const auto with = [&](int digits) { return decimal_scaling(digits, low, high); };
  const auto keeps_all = [&](Scaling scaling) {
    return all_values(
        values, [=](double v) { return !std::isfinite(v) || change(v, scaling, dtype) == 0; });
  };
  int digits = usual_digits;
  while (digits > -std::numeric_limits<double>::max_exponent10 &&
         !reaches(with(digits), low, high)) {
    --digits;
  }
  while (digits < most_digits && reaches(with(digits + 1), low, high) &&
         (digits < least_digits || !keeps_all(with(digits)))) {
    ++digits;
  }
  return digits;
}

std::optional<Tensor> scaled_values(const Tensor& values, const LasDimension& dimension) {
  const Scaling scaling = *dimension.scaling;
  const Tensor raw = values.astype(DType::float64).copy();
  const std::span<double> span(raw.data<double>(), raw.size());
  const bool is_stored_floating = is_floating(dimension.dtype);
  const bool are_exact = all_values(span, [=, dtype = values.dtype()](double& value) {
    const bool is_exact = is_stored_floating || change(value, scaling, dtype) == 0;
    value = is_stored_floating ? (value - scaling.offset) / scaling.scale : stored(value, scaling);
    return is_exact;
  });
  if (!are_exact) return std::nullopt;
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
    const auto most = static_cast<std::uint8_t>((1 << dimension.bits) - 1);
    const bool fits = all_values(span, [most](std::uint8_t value) { return value <= most; });
    return fits ? std::optional(bytes) : std::nullopt;
  }
  if (is_integer(dimension.dtype) && !are_in_range(Doubles(values).values(), dimension)) {
    return std::nullopt;
  }
  const Tensor cast = values.astype(dimension.dtype);
  return largest_change(values, cast) == 0 ? std::optional(cast) : std::nullopt;
}

std::optional<Tensor> stored_values(const Tensor& values, const LasDimension& dimension,
                                    const Tensor& stored) {
  const std::array doubles{Doubles(values), Doubles(stored)};
  const std::span<const double> wanted = doubles[0].values();
  const std::span<const double> unscaled = doubles[1].values();
  const auto is_unedited = [=, scaling = *dimension.scaling](std::int64_t row) {
    const double scaled = scaling.apply(unscaled[row]);
    return scaled == wanted[row] || (std::isnan(scaled) && std::isnan(wanted[row]));
  };
  if (all_rows(values.size(), is_unedited)) return stored;
  std::vector<std::int64_t> edited_rows;
  std::vector<double> edited;
  for (std::int64_t row = 0; row < values.size(); ++row) {
    if (is_unedited(row)) continue;
    edited_rows.push_back(row);
    edited.push_back(wanted[row]);
  }
  const auto changes = scaled_values(Tensor::from_vector(edited, {std::ssize(edited)}), dimension);
  if (!changes) return std::nullopt;
  Tensor result = stored.copy();
  const int size = itemsize(dimension.dtype);
  for (std::int64_t i = 0; i < std::ssize(edited_rows); ++i) {
    std::memcpy(static_cast<char*>(result.data()) + edited_rows[i] * size, element_at(*changes, i),
                size);
  }
  return result;
}

bool has_nonzero(const Tensor& values) {
  return !all_values(Doubles(values).values(), [](double value) { return value == 0; });
}

void AxisCoder::adapt(std::span<const double> values, DType dtype) {
  const bool had_finite = first_finite_.has_value();
  if (!had_finite) {
    const auto first = std::ranges::find_if(values, [](double v) { return std::isfinite(v); });
    if (first != values.end()) first_finite_ = low_ = high_ = *first;
  }
  const auto widened = [&](std::int64_t begin, std::int64_t end) {
    std::pair range{low_, high_};
    for (const double value : values.subspan(begin, end - begin)) {
      if (value < range.first && std::isfinite(value)) range.first = value;
      if (value > range.second && std::isfinite(value)) range.second = value;
    }
    return range;
  };
  for (const auto& [low, high] : map_blocks(std::ssize(values), widened)) {
    low_ = std::min(low_, low);
    high_ = std::max(high_, high);
  }
  keeps_given_ = given_ && (!first_finite_ || reaches(*given_, low_, high_));
  if (!keeps_given_) digits_ = choose_digits(values, dtype, low_, high_, digits_);
  const Scaling before =
      std::exchange(scaling_, keeps_given_ ? *given_ : decimal_scaling(digits_, low_, high_));
  if (before.scale != scaling_.scale || before.offset != scaling_.offset ||
      had_finite != first_finite_.has_value()) {
    ++revision_;
  }
}

Tensor AxisCoder::encode(const Tensor& values) {
  const Doubles doubles(values);
  adapt(doubles.values(), values.dtype());
  Tensor result = empty({values.size()}, DType::int32);
  auto* target = result.data<std::int32_t>();
  const double stand_in = first_finite_.value_or(scaling_.offset);
  const auto encode_block = [=, given = doubles.values(), scaling = scaling_,
                             dtype = values.dtype()](std::int64_t begin, std::int64_t end) {
    double largest = 0;
    for (std::int64_t row = begin; row < end; ++row) {
      const double value = std::isfinite(given[row]) ? given[row] : stand_in;
      target[row] = static_cast<std::int32_t>(stored(value, scaling));
      largest = std::max(largest, change(value, scaling, dtype));
    }
    return largest;
  };
  for (const double largest : map_blocks(values.size(), encode_block)) has_rounded_ |= largest > 0;
  return result;
}

void AxisCoder::add_warnings(std::string_view name, WriteWarnings& warnings) const {
  if (given_ && !keeps_given_) {
    warnings.push_back("changed the scale and offset of " + in_quotes(name) +
                       ", which did not reach the points");
  }
  if (has_rounded_) {
    warnings.push_back(join_text("rounded ", in_quotes(name), " to steps of ", scaling_.scale,
                                 ", since LAS stores integers"));
  }
}

std::optional<Tensor> stretched_values(const Tensor& values) {
  const bool is_byte = values.dtype() == DType::uint8;
  if (!is_byte && !is_floating(values.dtype())) return std::nullopt;
  Tensor result = empty({values.size()}, DType::uint16);
  auto* target = result.data<std::uint16_t>();
  const Doubles doubles(values);
  const bool fit = all_rows(values.size(), [=, given = doubles.values()](std::int64_t row) {
    const double stretched = std::rint(given[row] * (is_byte ? 257 : 65535));
    if (std::isnan(stretched) || stretched < 0 || stretched > 65535) return false;
    target[row] = static_cast<std::uint16_t>(stretched);
    return true;
  });
  return fit ? std::optional(result) : std::nullopt;
}

std::vector<std::int64_t> rows_without_position(const PointCloud& cloud) {
  const std::array axes{Doubles(cloud.at("x")), Doubles(cloud.at("y")), Doubles(cloud.at("z"))};
  const auto has_position = [x = axes[0].values(), y = axes[1].values(),
                             z = axes[2].values()](std::int64_t row) {
    return std::isfinite(x[row]) && std::isfinite(y[row]) && std::isfinite(z[row]);
  };
  const std::int64_t points = cloud.size();
  std::vector<std::int64_t> rows;
  if (all_rows(points, has_position)) return rows;
  for (std::int64_t row = 0; row < points; ++row) {
    if (!has_position(row)) rows.push_back(row);
  }
  return rows;
}

}  // namespace pumice::detail
