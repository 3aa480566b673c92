#include "io/las/layout.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using enum DType;

/// By their codes in a descriptor, from 1.
constexpr std::array extra_types{uint8, int8,   uint16, int16,   uint32,
                                 int32, uint64, int64,  float32, float64};

/// Each has a code for pairs and for triples too.
constexpr int last_type = 30;

/// Byte offsets in a descriptor.
namespace descriptor_at {
constexpr std::size_t type = 2;
constexpr std::size_t options = 3;
constexpr std::size_t name = 4;
constexpr std::size_t scales = 112;
constexpr std::size_t offsets = 136;
}  // namespace descriptor_at

std::string name_in(std::string_view descriptor) {
  return as_utf8(fixed_text(descriptor.substr(descriptor_at::name, las_name_bytes)));
}

/// Whether every stored value can be worked out again from its scaled value in float64.
bool scales_reversibly(const LasDimension& dimension) {
  const auto [scale, offset] = *dimension.scaling;
  return is_integer(dimension.dtype) && itemsize(dimension.dtype) <= 4 &&
         std::abs(scale) > 0x1p-500 && std::abs(scale) < 0x1p500 &&
         std::abs(offset / scale) < 0x1p48;
}

LasExtra parse_descriptor(std::string_view descriptor) {
  constexpr int has_scale = 1 << 3;
  constexpr int has_offset = 1 << 4;
  const int type = load<std::uint8_t>(descriptor, descriptor_at::type);
  const int options = load<std::uint8_t>(descriptor, descriptor_at::options);
  std::string name = name_in(descriptor);
  if (name.empty()) name = "extra";
  if (type > last_type) {
    fail(ErrorKind::file, "its extra field ", in_quotes(name), " has the unknown type ", type);
  }
  // Type 0 is plain bytes, which `options` counts. The types from 11 on are pairs and triples.
  const int count = type == 0 ? options : (type - 1) / 10 + 1;
  LasExtra extra{std::string(descriptor), {}};
  for (int i = 0; i < count; ++i) {
    LasDimension dimension{count == 1 ? name : join_text(name, '_', i),
                           type == 0 ? uint8 : extra_types[(type - 1) % 10]};
    LasDimension::Scaling scaling;
    if (type != 0 && (options & has_scale) != 0) {
      scaling.scale = load<double>(descriptor, descriptor_at::scales + 8 * i);
    }
    if (type != 0 && (options & has_offset) != 0) {
      scaling.offset = load<double>(descriptor, descriptor_at::offsets + 8 * i);
    }
    if (scaling.scale != 0 && (scaling.scale != 1 || scaling.offset != 0)) {
      dimension.scaling = scaling;
    }
    extra.dimensions.push_back(std::move(dimension));
  }
  return extra;
}

std::int64_t described_bytes(std::string_view descriptor) {
  const std::vector<LasDimension> dimensions = parse_descriptor(descriptor).dimensions;
  return dimensions.empty() ? 0 : std::ssize(dimensions) * itemsize(dimensions[0].dtype);
}

}  // namespace

LasParts las_parts(int format) {
  if (format > 10) fail(ErrorKind::file, "it has point format ", format, "; expected 0 to 10");
  return {.has_time = format != 0 && format != 2,
          .has_color = format == 2 || format == 3 || format == 5 || format == 7 || format == 8 ||
                       format == 10,
          .has_infrared = format == 8 || format == 10,
          .has_waveform = format == 4 || format == 5 || format >= 9};
}

int standard_bytes(int format) {
  const LasParts parts = las_parts(format);
  return (format < 6 ? 20 : 22) + 8 * parts.has_time + 6 * parts.has_color +
         2 * parts.has_infrared + 29 * parts.has_waveform;
}

std::vector<LasDimension> standard_dimensions(const LasHeader& header) {
  const LasParts parts = las_parts(header.point_format);
  std::vector<LasDimension> result{{"x", int32}, {"y", int32}, {"z", int32}, {"intensity", uint16}};
  const auto append = [&](std::initializer_list<LasDimension> more) {
    result.insert(result.end(), more);
  };
  for (int axis = 0; axis < 3; ++axis) {
    result[axis].scaling = LasDimension::Scaling{header.scale[axis], header.offset[axis]};
  }
  if (header.point_format < 6) {
    append({{"return_number", uint8, 3},
            {"number_of_returns", uint8, 3},
            {"scan_direction_flag", uint8, 1},
            {"edge_of_flight_line", uint8, 1},
            {"classification", uint8, 5},
            {"synthetic", uint8, 1},
            {"key_point", uint8, 1},
            {"withheld", uint8, 1},
            {"scan_angle_rank", int8},
            {"user_data", uint8}});
  } else {
    append({{"return_number", uint8, 4},
            {"number_of_returns", uint8, 4},
            {"synthetic", uint8, 1},
            {"key_point", uint8, 1},
            {"withheld", uint8, 1},
            {"overlap", uint8, 1},
            {"scanner_channel", uint8, 2},
            {"scan_direction_flag", uint8, 1},
            {"edge_of_flight_line", uint8, 1},
            {"classification", uint8},
            {"user_data", uint8},
            {"scan_angle", int16}});
  }
  append({{"point_source_id", uint16}});
  if (parts.has_time) append({{"gps_time", float64}});
  if (parts.has_color) append({{"red", uint16}, {"green", uint16}, {"blue", uint16}});
  if (parts.has_infrared) append({{"nir", uint16}});
  if (parts.has_waveform) {
    append({{"wavepacket_index", uint8},
            {"wavepacket_offset", uint64},
            {"wavepacket_size", uint32},
            {"return_point_wave_location", float32},
            {"x_t", float32},
            {"y_t", float32},
            {"z_t", float32}});
  }
  return result;
}

void join_extra_bytes_records(LasFile& file) {
  std::vector<LasRecord>& records = file.header.records;
  const auto first = std::ranges::find_if(records, &LasRecord::is_extra_bytes);
  if (first == records.end()) return;
  std::vector<std::string_view> descriptors;
  std::int64_t described = 0;
  bool has_fragment = false;
  bool has_unknown_type = false;
  for (const LasRecord& record : records) {
    if (!record.is_extra_bytes()) continue;
    std::string_view rest = record.payload;
    for (; rest.size() >= las_descriptor_bytes; rest.remove_prefix(las_descriptor_bytes)) {
      has_unknown_type |= load<std::uint8_t>(rest, descriptor_at::type) > last_type;
      if (has_unknown_type) continue;
      descriptors.push_back(rest.substr(0, las_descriptor_bytes));
      described += described_bytes(descriptors.back());
    }
    has_fragment |= !rest.empty();
  }
  if (has_fragment) file.warnings.emplace_back("the description of an extra field is cut short");
  if (has_unknown_type) {
    file.warnings.emplace_back(
        "an extra field has an unknown type; read it and those after it as plain bytes");
  }
  const int held = file.header.record_bytes - standard_bytes(file.header.point_format);
  if (described > held) {
    file.warnings.push_back(join_text("the file describes ", described,
                                      " extra bytes, but its points have ", held,
                                      "; left out descriptions that repeat or do not fit"));
  }
  std::string joined;
  std::set<std::string> names;
  for (const std::string_view descriptor : descriptors) {
    if (names.insert(name_in(descriptor)).second || described <= held) joined += descriptor;
  }
  first->payload = std::move(joined);
  records.erase(std::remove_if(first + 1, records.end(), std::mem_fn(&LasRecord::is_extra_bytes)),
                records.end());
}

std::vector<LasExtra> extra_dimensions(const LasHeader& header) {
  int spare = header.record_bytes - standard_bytes(header.point_format);
  if (spare < 0) {
    fail(ErrorKind::file, "it is damaged: point format ", header.point_format, " needs ",
         standard_bytes(header.point_format), " bytes, but its points have ", header.record_bytes);
  }
  std::vector<LasExtra> extras;
  const auto record = std::ranges::find_if(header.records, &LasRecord::is_extra_bytes);
  std::string_view rest = record == header.records.end() ? std::string_view() : record->payload;
  for (; rest.size() >= las_descriptor_bytes; rest.remove_prefix(las_descriptor_bytes)) {
    LasExtra extra = parse_descriptor(rest.substr(0, las_descriptor_bytes));
    if (extra.dimensions.empty()) continue;
    const auto bytes = std::ssize(extra.dimensions) * itemsize(extra.dimensions[0].dtype);
    // Some tools drop the bytes and keep their description.
    if (bytes > spare) break;
    spare -= static_cast<int>(bytes);
    extras.push_back(std::move(extra));
  }
  for (int i = 0; i < spare; ++i) extras.push_back({{}, {{join_text("extra_byte_", i), uint8}}});

  std::set<std::string> taken;
  for (const LasDimension& dimension : standard_dimensions(header)) taken.insert(dimension.name);
  const auto unique = [&](std::string name) {
    check_field_count(std::ssize(taken) + 1);
    while (!taken.insert(name).second) name += join_text('_', taken.size());
    return name;
  };
  for (LasExtra& extra : extras) {
    for (LasDimension& dimension : extra.dimensions) dimension.name = unique(dimension.name);
  }
  for (LasExtra& extra : extras) {
    for (LasDimension& dimension : extra.dimensions) {
      if (!dimension.scaling || scales_reversibly(dimension)) continue;
      dimension.stored_name = unique(dimension.name + "_stored");
    }
  }
  return extras;
}

std::string descriptor_to_write(const LasExtra& extra) {
  std::string descriptor = extra.descriptor;
  std::string name = extra.dimensions[0].name;
  if (extra.dimensions.size() == 1 && name != name_in(descriptor) &&
      name.size() <= las_name_bytes) {
    name.resize(las_name_bytes);
    descriptor.replace(descriptor_at::name, las_name_bytes, name);
  }
  return descriptor;
}

std::string extra_descriptor(std::string_view name, DType dtype) {
  std::string descriptor(las_descriptor_bytes, '\0');
  store<std::uint8_t>(descriptor, descriptor_at::type,
                      std::ranges::find(extra_types, dtype) - extra_types.begin() + 1);
  name.copy(&descriptor[descriptor_at::name], las_name_bytes);
  return descriptor;
}

}  // namespace pumice::detail
