// Finds a LAS file's coordinate system and units.

#include "io/las/units.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "io/las/epsg_units.hpp"
#include "io/las/header.hpp"
#include "io/las/wkt.hpp"
#include "io/numbers.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"
#include "io/units.hpp"

namespace pumice::detail {
namespace {

constexpr std::uint16_t wkt_record = 2112;
constexpr std::uint16_t geo_keys_record = 34735;
constexpr std::uint16_t geo_numbers_record = 34736;
constexpr std::uint16_t geo_text_record = 34737;
constexpr Unit degrees{CoordinateUnit::degree};
constexpr Unit metres{CoordinateUnit::metre, 1};

/// The horizontal or the vertical part of a coordinate system.
struct Part {
  std::string key{};
  Unit unit{};

  void fill_from(const Part& other) {
    if (key.empty()) key = other.key;
    if (!unit.is_known()) unit = other.unit;
  }
};

struct System {
  Part horizontal{};
  Part vertical{};

  void fill_from(const System& other) {
    horizontal.fill_from(other.horizontal);
    vertical.fill_from(other.vertical);
  }
};

std::string_view payload_of(const LasHeader& header, std::uint16_t id) {
  for (const LasRecord& record : header.records) {
    if (record.user() == "LASF_Projection" && record.id() == id) return record.payload;
  }
  return {};
}

// EPSG codes

bool is_epsg_code(int code) { return code >= 1024 && code < 32767; }

std::string epsg_name(int code) { return "EPSG:" + std::to_string(code); }

Unit unit_of_code(int code) {
  if (code == epsg_degree) return degrees;
  const auto* found = std::ranges::find(epsg_lengths, code, &EpsgLength::code);
  return found == std::end(epsg_lengths) ? Unit() : unit_of_length(found->metres);
}

/// Null for a system in metres.
const EpsgSystems* find_listed(int code) {
  const auto* found = std::ranges::lower_bound(epsg_systems, code, {}, &EpsgSystems::last);
  return found != std::end(epsg_systems) && found->first <= code ? found : nullptr;
}

System system_of_code(int code) {
  if (!is_epsg_code(code)) return {};
  const EpsgSystems* listed = find_listed(code);
  if (listed == nullptr) return {{epsg_name(code), metres}};
  return {{epsg_name(code), unit_of_code(listed->horizontal_unit)},
          {{}, unit_of_code(listed->vertical_unit)}};
}

Part vertical_system_of_code(int code) {
  if (!is_epsg_code(code)) return {};
  // GeoTIFF 1.0 used these for ellipsoids and datums, which have no unit.
  if (code >= 5001 && code <= 5106) return {epsg_name(code)};
  const EpsgSystems* listed = find_listed(code);
  return {epsg_name(code), listed == nullptr ? metres : unit_of_code(listed->vertical_unit)};
}

// WKT

/// 0 if it is none.
template <class Number>
Number number_in(std::string_view text) {
  Number number = 0;
  return parse_number(text, dtype_of<Number>(), &number) ? number : 0;
}

bool is_system(const WktNode& node) {
  return node.keyword.ends_with("cs") || node.keyword.ends_with("crs");
}

bool is_vertical(const WktNode& node) {
  return is_system(node) && node.keyword.starts_with("vert");
}

bool is_horizontal(const WktNode& node) {
  constexpr std::array starts{"proj", "derivedproj", "geo", "local", "eng"};
  return is_system(node) &&
         std::ranges::any_of(starts, [&](auto start) { return node.keyword.starts_with(start); });
}

/// The outermost node that matches. A transformation's target is not the file's system.
const WktNode* find_node(const WktNode& node, bool (*matches)(const WktNode&)) {
  if (matches(node)) return &node;
  for (const WktNode& child : node.children) {
    const WktNode* found = child.keyword == "targetcrs" ? nullptr : find_node(child, matches);
    if (found != nullptr) return found;
  }
  return nullptr;
}

/// For a name or a citation that only mentions its unit, such as "NAD83 / Texas North (ftUS)".
Unit foot_mentioned_in(std::string_view words) {
  const std::string lower = lower_case(words);
  const auto has = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
  if (has("ftus") || has("foot_us") || has("survey f") || has("survey_f") || has("us f")) {
    if (has("ft") || has("foot") || has("feet")) return unit_named("us-ft");
  }
  return has("foot") || has("feet") || has("(ft)") ? unit_named("ft") : Unit();
}

Unit read_unit(const WktNode& node, bool is_angle) {
  Unit named = unit_named(node.value(0));
  if (!named.is_known()) named = foot_mentioned_in(node.value(0));
  if (is_angle || node.keyword == "angleunit" || named.kind == degrees.kind) return degrees;
  const Unit measured = unit_of_length(number_in<double>(node.value(1)));
  // The length tells one foot from another, but some writers leave it at 1 for any unit.
  return named.is_known() && (!measured.is_known() || measured.metres == 1) ? named : measured;
}

/// The unit of the system's first axis.
Unit unit_of(const WktNode& system) {
  for (const WktNode& child : system.children) {
    if (child.keyword.ends_with("unit")) return read_unit(child, system.keyword == "geogcs");
    const Unit unit = child.keyword == "axis" || child.keyword == "cs" ? unit_of(child) : Unit();
    if (unit.is_known()) return unit;
  }
  return {};
}

int epsg_code_of(const WktNode& system) {
  for (const WktNode& child : system.children) {
    if ((child.keyword == "authority" || child.keyword == "id") && child.value(0) == "epsg") {
      return number_in<std::int32_t>(child.value(1));
    }
  }
  return 0;
}

/// The node's text, however its numbers are spelled, and without any vertical system in it.
std::string definition_of(const WktNode& node) {
  std::string text = node.keyword + '[';
  for (const std::string& value : node.values) {
    if (double number = 0; parse_number(value, DType::float64, &number)) {
      append_number(text, DType::float64, &number);
    } else {
      text += value;
    }
    text += ',';
  }
  for (const WktNode& child : node.children) text += is_vertical(child) ? "" : definition_of(child);
  return text + ']';
}

System read_wkt(std::string_view text) {
  if (lower_case(text.substr(0, 5)) == "epsg:") {
    return system_of_code(number_in<std::int32_t>(text.substr(5)));
  }
  const WktNode root = parse_wkt(text);
  System system;
  if (const WktNode* node = find_node(root, is_vertical)) {
    system.vertical.unit = unit_of(*node);
    system.vertical.fill_from(vertical_system_of_code(epsg_code_of(*node)));
    system.vertical.fill_from({definition_of(*node)});
  }
  if (const WktNode* node = find_node(root, is_horizontal)) {
    system.horizontal.unit = unit_of(*node);
    for (const WktNode& axis : node->children) {
      if (axis.keyword == "axis" && axis.value(1) == "up") {
        system.vertical.fill_from({{}, unit_of(axis)});
      }
    }
    system.fill_from(system_of_code(epsg_code_of(*node)));
    system.horizontal.fill_from({definition_of(*node)});
  }
  return system;
}

// GeoTIFF keys

class GeoKeys {
 public:
  explicit GeoKeys(const LasHeader& header) : citations_(payload_of(header, geo_text_record)) {
    const std::string_view directory = payload_of(header, geo_keys_record);
    const std::string_view numbers = payload_of(header, geo_numbers_record);
    for (std::size_t at = 8; at + 8 <= directory.size(); at += 8) {
      const auto [key, location, count, value] = load<std::array<std::uint16_t, 4>>(directory, at);
      if (location == 0) codes_[key] = value;
      if (location == geo_numbers_record && value < numbers.size() / 8) {
        numbers_[key] = load<double>(numbers, std::size_t{8} * value);
      }
    }
  }

  int system_code() const { return code(is_geographic() ? geographic_system : projected_system); }

  /// A key for a unit overrules the unit of a system's code.
  System system() const {
    System system{{{}, is_geographic() ? degrees : unit_of_code(code(linear_unit))},
                  {{}, unit_of_code(code(vertical_unit))}};
    if (numbers_.contains(linear_unit_size)) {
      system.horizontal.fill_from({{}, unit_of_length(numbers_.at(linear_unit_size))});
    }
    system.vertical.fill_from(vertical_system_of_code(code(vertical_system)));
    system.fill_from(system_of_code(system_code()));
    system.horizontal.fill_from({definition(), foot_mentioned_in(citations_)});
    return system;
  }

 private:
  enum Key : std::uint16_t {
    model_type = 1024,
    geographic_system = 2048,
    projected_system = 3072,
    linear_unit = 3076,
    linear_unit_size = 3077,
    vertical_system = 4096,
    vertical_unit = 4099,
  };

  int code(Key key) const { return codes_.contains(key) ? codes_.at(key) : 0; }

  bool is_geographic() const {
    constexpr int geographic_model = 2;
    return code(model_type) == geographic_model && code(projected_system) == 0;
  }

  /// What defines a horizontal system that has no code: its keys, or else its name.
  std::string definition() const {
    const auto defines = [](int key) {
      return key >= geographic_system && key < vertical_system && key != linear_unit;
    };
    std::string text;
    for (const auto& [key, value] : codes_) {
      if (defines(key) && value > 0 && value < 32767) text += join_text(key, '=', value, ',');
    }
    for (const auto& [key, value] : numbers_) {
      if (!defines(key)) continue;
      append_number(text += join_text(',', key, '='), DType::float64, &value);
    }
    return text.empty() ? as_utf8(fixed_text(citations_)) : text;
  }

  std::string_view citations_;
  std::map<int, int> codes_;
  std::map<int, double> numbers_;
};

System read_system(const LasHeader& header) {
  System system = read_wkt(as_utf8(fixed_text(payload_of(header, wkt_record))));
  system.fill_from(GeoKeys(header).system());
  return system;
}

}  // namespace

void read_coordinate_system(const LasHeader& header, CloudMetadata& metadata) {
  metadata.coordinate_system = as_utf8(fixed_text(payload_of(header, wkt_record)));
  const int code = GeoKeys(header).system_code();
  if (metadata.coordinate_system.empty() && is_epsg_code(code)) {
    metadata.coordinate_system = epsg_name(code);
  }
  const System system = read_system(header);
  set_units(metadata, system.horizontal.unit, system.vertical.unit);
}

SystemKeys system_keys(const CloudMetadata& metadata) {
  if (metadata.details == nullptr || !metadata.details->las) return {};
  const System system = read_system(*metadata.details->las);
  return {system.horizontal.key, system.vertical.key};
}

}  // namespace pumice::detail
