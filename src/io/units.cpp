#include "io/units.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "io/numbers.hpp"
#include "io/text.hpp"

namespace pumice {
namespace detail {
namespace {

using enum CoordinateUnit;

struct NamedUnit {
  Unit unit;
  /// In lower case, and with letters only.
  std::array<std::string_view, 11> names;
};

constexpr std::array<NamedUnit, 10> named_units{{
    {{metre, 1}, {"m", "metre", "meter", "metres", "meters"}},
    {{foot, 0.3048},
     {"ft", "foot", "feet", "ift", "intlft", "intlfeet", "footintl", "internationalfoot",
      "internationalfeet"}},
    {{foot, 1200.0 / 3937},
     {"usft", "ftus", "sft", "usfoot", "usfeet", "footus", "ussurveyfoot", "ussurveyfeet",
      "ussurveyft", "surveyfoot", "surveyfeet"}},
    {{millimetre, 0.001}, {"mm", "millimetre", "millimeter", "millimetres", "millimeters"}},
    {{centimetre, 0.01}, {"cm", "centimetre", "centimeter", "centimetres", "centimeters"}},
    {{other_length, 0.1}, {"dm", "decimetre", "decimeter", "decimetres", "decimeters"}},
    {{other_length, 1000}, {"km", "kilometre", "kilometer", "kilometres", "kilometers"}},
    {{other_length, 0.0254}, {"in", "inch", "inches"}},
    {{other_length, 0.9144}, {"yd", "yard", "yards"}},
    {{degree, 0}, {"deg", "degree", "degrees"}},
}};

/// `metres` counts only for the kinds that stand for several lengths.
Unit stated_unit(CoordinateUnit kind, double metres) {
  if ((kind == foot || kind == other_length) && metres > 0) return {kind, metres};
  if (kind == other_length) return {};
  const auto found = std::ranges::find_if(
      named_units, [&](const NamedUnit& named) { return named.unit.kind == kind; });
  return found == named_units.end() ? Unit() : found->unit;
}

struct Units {
  Unit horizontal;
  Unit vertical;
};

Units stated_units(const CloudMetadata& metadata) {
  return {stated_unit(metadata.horizontal_unit, metadata.horizontal_unit_metres),
          stated_unit(metadata.vertical_unit, metadata.vertical_unit_metres)};
}

double parse_length(std::string_view text, std::string_view option) {
  double metres = 0;
  if (!parse_number(text, DType::float64, &metres)) {
    const bool is_name = text.find_first_of("0123456789,") == std::string_view::npos;
    metres = is_name ? unit_named(text).metres : 0;
  }
  if (std::isfinite(metres) && metres > 0) return metres;
  fail(
      ErrorKind::value, "the option 'units' takes m, ft, us-ft, mm, cm, dm, km, in, yd or a ",
      "length in metres, or two of them such as m,ft for x and y and then z, but got ",
      in_quotes(option),
      unit_named(text).kind == degree ? "; degrees are no length, so project the cloud first" : "");
}

bool needs_converting(const Unit& unit) { return unit.metres > 0 && unit.metres != 1; }

/// Such as "in feet".
std::string in_words(const Unit& unit) {
  if (unit.kind == other_length) return join_text("in units of ", unit.metres, " m");
  return unit.kind == foot ? "in feet" : join_text("in ", unit_name(unit.kind), 's');
}

/// Heights in metres over longitudes and latitudes make a needle, far from the origin.
bool looks_like_degrees(const PointCloud& cloud) {
  const std::int64_t step = cloud.size() / 4096 + 1;
  std::array<double, 3> spans{};
  std::array<double, 3> reach{};
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor& all = cloud.at(std::array{"x", "y", "z"}[axis]);
    std::vector<double> values = slice(all, 0, {}, {}, step).to_vector<double>();
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    if (values.size() < 3) return false;
    const auto [low, high] = std::ranges::minmax(values);
    spans[axis] = high - low;
    reach[axis] = std::max(-low, high);
  }
  const double span = std::max(spans[0], spans[1]);
  const auto [nearer, farther] = std::minmax(reach[0], reach[1]);
  return span > 0 && nearer <= 90 && farther <= 360 && farther > 10 * span && spans[2] > 100 * span;
}

const std::string expectation = ", but models expect metres; ";

/// A line if the coordinates seem to be no lengths at all.
std::vector<std::string> unconvertible_warnings(const PointCloud& cloud) {
  if (const Field* x = cloud.find("x");
      x != nullptr && x->name == "X" && x->values.dtype() == DType::int32) {
    return {"X, Y and Z are integers, as LAS stores them" + expectation +
            "apply the scale and offset"};
  }
  const CoordinateUnit horizontal = cloud.metadata().horizontal_unit;
  if (horizontal == degree) {
    return {"x and y are in degrees" + expectation +
            "no factor converts them, so project the cloud first, such as to UTM"};
  }
  if (horizontal == unknown && looks_like_degrees(cloud)) {
    return {"x and y look like degrees" + expectation + "if so, project the cloud first"};
  }
  return {};
}

}  // namespace

Unit unit_named(std::string_view name) {
  std::string letters = lower_case(name);
  // The micro sign is not ASCII, and the rest of its word would read as metres.
  std::erase_if(letters, [](unsigned char c) { return c < 'a' || (c > 'z' && c < 0x80); });
  if (letters == "\u00b5m" || letters == "\u03bcm" || letters == "um") return {other_length, 1e-6};
  if (letters == "\u00b0") return {degree};
  for (const auto& [unit, names] : named_units) {
    if (!letters.empty() && std::ranges::count(names, letters) > 0) return unit;
  }
  return {};
}

Unit unit_of_length(double metres) {
  if (!std::isfinite(metres) || metres <= 0) return {};
  for (const NamedUnit& named : named_units) {
    if (std::abs(named.unit.metres - metres) < 1e-7 * metres) return named.unit;
  }
  // Several old surveys have a foot of their own.
  return {std::abs(metres - 0.3048) < 1e-4 ? foot : other_length, metres};
}

void set_units(CloudMetadata& metadata, Unit horizontal, Unit vertical) {
  metadata.horizontal_unit = horizontal.kind;
  metadata.horizontal_unit_metres = horizontal.metres;
  metadata.vertical_unit = vertical.kind;
  metadata.vertical_unit_metres = vertical.metres;
}

std::string_view unit_name(CoordinateUnit unit) {
  constexpr std::array names{"", "metre", "foot", "degree", "millimetre", "centimetre", "other"};
  return names.at(static_cast<std::size_t>(unit));
}

UnitLengths unit_lengths(const CloudMetadata& metadata, std::string_view option) {
  if (!option.empty()) {
    const std::size_t comma = option.find(',');
    const double first = parse_length(option.substr(0, comma), option);
    if (comma == std::string_view::npos) return {first, first};
    return {first, parse_length(option.substr(comma + 1), option)};
  }
  auto [horizontal, vertical] = stated_units(metadata);
  if (!horizontal.is_known()) horizontal = vertical;
  if (!vertical.is_known()) vertical = horizontal;
  return {horizontal.metres > 0 ? horizontal.metres : 1, vertical.metres > 0 ? vertical.metres : 1};
}

Tensor positions_in_metres(const PointCloud& cloud, std::string_view option) {
  const auto [horizontal, vertical] = unit_lengths(cloud.metadata(), option);
  if (horizontal == 1 && vertical == 1) return cloud.positions();
  Tensor positions = cloud.positions().astype(DType::float64);
  auto* position = positions.data<double>();
  for (std::int64_t point = 0; point < cloud.size(); ++point, position += 3) {
    position[0] *= horizontal;
    position[1] *= horizontal;
    position[2] *= vertical;
  }
  return positions;
}

std::vector<std::string> unit_doubts(const PointCloud& cloud, std::string_view option) {
  if (!option.empty()) return {};
  std::vector<std::string> doubts = unconvertible_warnings(cloud);
  const auto [horizontal, vertical] = stated_units(cloud.metadata());
  const std::string advice = " taken to be too; if not, set the option 'units', such as to ft,m";
  if (needs_converting(horizontal) && !vertical.is_known()) {
    doubts.push_back("x and y are " + in_words(horizontal) + ", and z is" + advice);
  }
  if (needs_converting(vertical) && !horizontal.is_known()) {
    doubts.push_back("z is " + in_words(vertical) + ", and x and y are" + advice);
  }
  return doubts;
}

}  // namespace detail

std::vector<std::string> unit_warnings(const PointCloud& cloud) {
  using namespace detail;
  std::vector<std::string> warnings = unconvertible_warnings(cloud);
  const auto [horizontal, vertical] = stated_units(cloud.metadata());
  const std::string advice = expectation + "a run on this cloud converts them, but one on its " +
                             "positions alone needs the option 'units'";
  if (needs_converting(horizontal)) {
    warnings.push_back("x and y are " + in_words(horizontal) + advice);
  } else if (needs_converting(vertical)) {
    warnings.push_back("z is " + in_words(vertical) + advice);
  }
  return warnings;
}

}  // namespace pumice
