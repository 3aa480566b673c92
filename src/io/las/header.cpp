#include "io/las/header.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "io/format_table.hpp"
#include "io/records.hpp"

namespace pumice::detail {
namespace {

/// Byte offsets in the public header block.
namespace at {
constexpr std::size_t global_encoding = 6;
constexpr std::size_t major_version = 24;
constexpr std::size_t minor_version = 25;
constexpr std::size_t system = 26;
constexpr std::size_t software = 58;
constexpr std::size_t block_size = 94;
constexpr std::size_t first_point = 96;
constexpr std::size_t record_count = 100;
constexpr std::size_t point_format = 104;
constexpr std::size_t record_bytes = 105;
constexpr std::size_t legacy_points = 107;
constexpr std::size_t legacy_returns = 111;
constexpr std::size_t scale = 131;
constexpr std::size_t offset = 155;
constexpr std::size_t bounds = 179;
constexpr std::size_t waveform = 227;
constexpr std::size_t first_extended = 235;
constexpr std::size_t extended_count = 243;
constexpr std::size_t points = 247;
constexpr std::size_t returns = 255;
}  // namespace at

/// By minor version.
constexpr std::array<std::size_t, 5> block_sizes{227, 227, 227, 235, 375};
constexpr std::size_t head_bytes = 54;
constexpr std::size_t extended_head_bytes = 60;
constexpr std::size_t length_in_head = 20;
constexpr int compressed_bit = 0x80;

[[noreturn]] void fail_truncated(std::string_view part) {
  fail(ErrorKind::file, "it is truncated within its ", part);
}

/// Takes a record from the front of `rest`.
LasRecord take_record(std::string_view& rest, bool is_extended) {
  const std::size_t head = is_extended ? extended_head_bytes : head_bytes;
  if (rest.size() < head) fail_truncated("variable-length records");
  const std::uint64_t length = is_extended ? load<std::uint64_t>(rest, length_in_head)
                                           : load<std::uint16_t>(rest, length_in_head);
  if (length > rest.size() - head) fail_truncated("variable-length records");
  LasRecord record{std::string(rest.substr(0, head)), std::string(rest.substr(head, length)),
                   is_extended};
  rest.remove_prefix(head + length);
  return record;
}

LasHeader parse_block(std::string_view bytes) {
  if (bytes.size() < block_sizes[0]) fail_truncated("header");
  LasHeader header;
  const int major_version = load<std::uint8_t>(bytes, at::major_version);
  header.minor_version = load<std::uint8_t>(bytes, at::minor_version);
  if (major_version != 1 || header.minor_version > 4) {
    fail(ErrorKind::file, "it has LAS version ", major_version, ".", header.minor_version,
         "; expected 1.0 to 1.4");
  }
  const std::size_t size = load<std::uint16_t>(bytes, at::block_size);
  // Some LAS 1.3 files have the header of 1.2.
  if (size < block_sizes[header.minor_version == 4 ? 4 : 0]) {
    fail(ErrorKind::file, "it is damaged: its header has only ", size, " bytes");
  }
  if (size > bytes.size()) fail_truncated("header");
  header.block = bytes.substr(0, size);
  header.block.resize(std::max(size, block_sizes[header.minor_version]));

  const int format = load<std::uint8_t>(bytes, at::point_format);
  header.point_format = format & 0x3f;
  header.is_compressed = format != header.point_format;
  header.record_bytes = load<std::uint16_t>(bytes, at::record_bytes);
  const auto points = header.minor_version == 4 ? load<std::uint64_t>(bytes, at::points) : 0;
  header.points = points > 0 ? static_cast<std::int64_t>(std::min<std::uint64_t>(points, INT64_MAX))
                             : load<std::uint32_t>(bytes, at::legacy_points);
  header.scale = load<std::array<double, 3>>(bytes, at::scale);
  header.offset = load<std::array<double, 3>>(bytes, at::offset);
  for (int axis = 0; axis < 3; ++axis) {
    if (!std::isnormal(header.scale[axis]) || !std::isfinite(header.offset[axis])) {
      fail(ErrorKind::file, "it is damaged: its header has the scale ", header.scale[axis],
           " and the offset ", header.offset[axis]);
    }
  }
  return header;
}

/// Returns where the first one starts, or the file's size.
std::size_t parse_extended_records(std::string_view bytes, std::size_t first_point,
                                   LasHeader& header, const Pieces* pieces) {
  if (header.minor_version < 3) return bytes.size();
  const auto waveform = load<std::uint64_t>(header.block, at::waveform);
  std::uint64_t start = waveform;
  std::uint32_t count = waveform >= first_point && waveform < bytes.size() ? 1 : 0;
  if (header.minor_version == 4 && load<std::uint32_t>(bytes, at::extended_count) > 0) {
    start = load<std::uint64_t>(bytes, at::first_extended);
    count = load<std::uint32_t>(bytes, at::extended_count);
  }
  if (count == 0) return bytes.size();
  if (start < first_point || start > bytes.size()) fail_truncated("points");
  // Reading and writing each hold a few copies of the header.
  constexpr double copies = 6;
  if (pieces != nullptr) pieces->require(copies * (bytes.size() - start), "its extended records");
  for (std::string_view rest = bytes.substr(start); count > 0; --count) {
    const bool is_waveform = bytes.size() - rest.size() == waveform;
    header.records.push_back(take_record(rest, true));
    header.records.back().is_waveform = is_waveform;
  }
  return start;
}

std::string record_bytes(const LasRecord& record) {
  std::string bytes = record.head;
  if (record.is_extended) {
    store<std::uint64_t>(bytes, length_in_head, record.payload.size());
  } else {
    store<std::uint16_t>(bytes, length_in_head, record.payload.size());
  }
  return bytes + record.payload;
}

void store_counts(std::string& block, const LasHeader& header, const LasSummary& summary) {
  const bool has_legacy =
      header.minor_version < 4 || (header.point_format < 6 && header.points <= UINT32_MAX);
  if (has_legacy && header.points > UINT32_MAX) {
    fail(ErrorKind::value, "LAS before 1.4 holds ", UINT32_MAX, " points at most");
  }
  store<std::uint32_t>(block, at::legacy_points, has_legacy ? header.points : 0);
  for (int i = 0; i < 5; ++i) {
    store<std::uint32_t>(block, at::legacy_returns + 4 * i,
                         has_legacy ? summary.points_by_return[i] : 0);
  }
  if (header.minor_version < 4) return;
  store(block, at::points, header.points);
  store(block, at::returns, summary.points_by_return);
}

void store_extended_offsets(std::string& block, const LasHeader& header, std::uint64_t start) {
  std::uint64_t position = start;
  std::uint64_t waveform = 0;
  std::uint32_t count = 0;
  for (const LasRecord& record : header.records) {
    if (!record.is_extended) continue;
    if (record.is_waveform) waveform = position;
    position += record.head.size() + record.payload.size();
    ++count;
  }
  if (header.minor_version >= 3) store(block, at::waveform, waveform);
  if (header.minor_version < 4) return;
  store<std::uint64_t>(block, at::first_extended, count > 0 ? start : 0);
  store(block, at::extended_count, count);
}

}  // namespace

LasRecord LasRecord::make(std::string_view user, std::uint16_t id, std::string payload) {
  LasRecord record{std::string(head_bytes, '\0'), std::move(payload)};
  record.head.replace(2, user.size(), user);
  store(record.head, 18, id);
  return record;
}

std::string_view LasRecord::user() const {
  return fixed_text(std::string_view(head).substr(2, 16));
}

std::uint16_t LasRecord::id() const { return load<std::uint16_t>(head, 18); }

bool is_las(std::string_view bytes) { return bytes.starts_with("LASF"); }

LasFile parse_las_file(std::string_view bytes, const Pieces* pieces) {
  LasHeader header = parse_block(bytes);
  const std::size_t block_size = load<std::uint16_t>(bytes, at::block_size);
  const std::size_t first_point = load<std::uint32_t>(bytes, at::first_point);
  if (first_point > bytes.size()) fail_truncated("variable-length records");
  if (first_point < block_size) {
    fail(ErrorKind::file, "it is damaged: its points start within its header");
  }
  std::string_view rest = bytes.substr(block_size, first_point - block_size);
  for (auto count = load<std::uint32_t>(bytes, at::record_count); count > 0; --count) {
    header.records.push_back(take_record(rest, false));
  }
  header.padding = rest;
  const std::size_t end = parse_extended_records(bytes, first_point, header, pieces);
  return {std::move(header), bytes.substr(first_point, end - first_point)};
}

bool LasHeader::has_standard_time() const {
  return (load<std::uint16_t>(block, at::global_encoding) & 1) != 0;
}

LasHeader new_las_header() {
  // Point formats from 6 on must declare that any coordinate system is in WKT.
  constexpr std::uint16_t uses_wkt = 1 << 4;
  LasHeader header;
  header.block = "LASF";
  header.block.resize(block_sizes[4]);
  store(header.block, at::global_encoding, uses_wkt);
  store(header.block, at::major_version, std::array<std::uint8_t, 2>{1, 4});
  store(header.block, at::system, std::to_array("OTHER"));
  store(header.block, at::software, std::to_array("Pumice"));
  return header;
}

std::string las_front(const LasHeader& header, const LasSummary& summary,
                      std::uint64_t point_bytes) {
  std::string front = header.block;
  std::uint32_t records = 0;
  for (const LasRecord& record : header.records) {
    if (record.is_extended) continue;
    front += record_bytes(record);
    ++records;
  }
  front += header.padding;

  store<std::uint16_t>(front, at::block_size, header.block.size());
  store<std::uint32_t>(front, at::first_point, front.size());
  store(front, at::record_count, records);
  store<std::uint8_t>(front, at::point_format,
                      header.point_format | (header.is_compressed ? compressed_bit : 0));
  store<std::uint16_t>(front, at::record_bytes, header.record_bytes);
  store(front, at::scale, header.scale);
  store(front, at::offset, header.offset);
  for (int axis = 0; axis < 3; ++axis) {
    store(front, at::bounds + 16 * axis, std::array{summary.high[axis], summary.low[axis]});
  }
  store_counts(front, header, summary);
  store_extended_offsets(front, header, front.size() + point_bytes);
  return front;
}

std::string las_back(const LasHeader& header) {
  std::string back;
  for (const LasRecord& record : header.records) {
    if (record.is_extended) back += record_bytes(record);
  }
  return back;
}

}  // namespace pumice::detail
