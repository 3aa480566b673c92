// Finds a LAS file's coordinate system and units, with no database of systems.

#include <algorithm>
#include <cctype>
#include <map>

#include "io/las/header.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::uint16_t wkt_record = 2112;
constexpr std::uint16_t geo_keys_record = 34735;
constexpr std::uint16_t geo_text_record = 34737;

CoordinateUnit unit_in(std::string_view words) {
  const std::string lower = lower_case(words);
  const auto has = [&](std::string_view word) { return lower.find(word) != std::string::npos; };
  if (has("foot") || has("feet") || has("ftus") || has("(ft)")) return CoordinateUnit::foot;
  if (has("degree")) return CoordinateUnit::degree;
  return lower == "metre" || lower == "meter" ? CoordinateUnit::metre : CoordinateUnit::unknown;
}

/// `open` is the keywords around the unit, from the outermost.
void note_unit(const std::vector<std::string>& open, CoordinateUnit unit, CloudMetadata& metadata) {
  std::size_t depth = open.size();
  while (depth > 0 && (open[depth - 1] == "axis" || open[depth - 1] == "cs")) --depth;
  if (depth == 0 || std::ranges::count(open, "targetcrs") > 0) return;
  const std::string& owner = open[depth - 1];
  const bool is_in_projection = depth > 1 && open[depth - 2].starts_with("proj");
  if (owner.starts_with("vert")) {
    metadata.vertical_unit = unit;
  } else if (owner.starts_with("proj") || owner == "local_cs" || owner == "engcrs" ||
             (owner.starts_with("geo") && !is_in_projection)) {
    // The first axis is a horizontal one.
    if (metadata.horizontal_unit == CoordinateUnit::unknown) metadata.horizontal_unit = unit;
  }
}

void read_wkt_units(std::string_view wkt, CloudMetadata& metadata) {
  constexpr std::size_t deepest = 32;
  std::vector<std::string> open;
  std::string word;
  for (std::size_t at = 0; at < wkt.size() && open.size() < deepest; ++at) {
    const unsigned char c = wkt[at];
    if (c == '"') {
      const std::size_t end = std::min(wkt.find('"', at + 1), wkt.size());
      if (!open.empty() && open.back().ends_with("unit")) {
        note_unit({open.begin(), open.end() - 1}, unit_in(wkt.substr(at + 1, end - at - 1)),
                  metadata);
      }
      at = end;
    } else if (c == '[' || c == '(') {
      open.push_back(lower_case(word));
    } else if ((c == ']' || c == ')') && !open.empty()) {
      open.pop_back();
    }
    if (std::isalpha(c) != 0 || c == '_') {
      if (word.size() < deepest) word += static_cast<char>(c);
    } else if (c != ' ') {
      word.clear();
    }
  }
}

CoordinateUnit unit_of_code(int code) {
  if (code == 9001) return CoordinateUnit::metre;
  return code == 9002 || code == 9003 ? CoordinateUnit::foot : CoordinateUnit::unknown;
}

void read_geo_keys(std::string_view directory, std::string_view citations,
                   CloudMetadata& metadata) {
  enum Key : std::uint16_t {
    model_type = 1024,
    geographic_system = 2048,
    projected_system = 3072,
    linear_unit = 3076,
    vertical_unit = 4099,
  };
  constexpr int geographic_model = 2;
  constexpr int user_defined = 32767;
  std::map<int, int> keys;
  for (std::size_t at = 8; at + 8 <= directory.size(); at += 8) {
    const auto [key, location, count, value] = load<std::array<std::uint16_t, 4>>(directory, at);
    if (location == 0) keys[key] = value;
  }
  const bool is_geographic = keys[model_type] == geographic_model && keys[projected_system] == 0;
  const int code = keys[is_geographic ? geographic_system : projected_system];
  if (code > 0 && code < user_defined && metadata.coordinate_system.empty()) {
    metadata.coordinate_system = "EPSG:" + std::to_string(code);
  }
  if (metadata.vertical_unit == CoordinateUnit::unknown) {
    metadata.vertical_unit = unit_of_code(keys[vertical_unit]);
  }
  if (metadata.horizontal_unit != CoordinateUnit::unknown) return;
  metadata.horizontal_unit =
      is_geographic ? CoordinateUnit::degree : unit_of_code(keys[linear_unit]);
  if (!is_geographic && keys[linear_unit] == 0 && unit_in(citations) == CoordinateUnit::foot) {
    metadata.horizontal_unit = CoordinateUnit::foot;
  }
}

}  // namespace

void read_coordinate_system(const LasHeader& header, CloudMetadata& metadata) {
  const auto payload = [&](std::uint16_t id) -> std::string_view {
    for (const LasRecord& record : header.records) {
      if (record.user() == "LASF_Projection" && record.id() == id) return record.payload;
    }
    return {};
  };
  metadata.coordinate_system = as_utf8(fixed_text(payload(wkt_record)));
  read_wkt_units(metadata.coordinate_system, metadata);
  read_geo_keys(payload(geo_keys_record), payload(geo_text_record), metadata);
}

}  // namespace pumice::detail
