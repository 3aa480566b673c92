#include "io/las/header.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>

#include "core/fail.hpp"
#include "io/format_table.hpp"
#include "io/las/header_layout.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using namespace las_layout;

constexpr int compressed_bit = 0x80;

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
  if (header.minor_version < 5) return;
  const auto [first_time, last_time] = summary.time_range();
  store(block, at::times, std::array{last_time, first_time});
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

LasRecord LasRecord::make(std::string_view user, std::uint16_t id, std::string payload,
                          bool is_extended) {
  LasRecord record{std::string(is_extended ? extended_head_bytes : head_bytes, '\0'),
                   std::move(payload), is_extended};
  record.head.replace(2, user.size(), user);
  store(record.head, 18, id);
  return record;
}

std::string_view LasRecord::user() const {
  return fixed_text(std::string_view(head).substr(2, 16));
}

std::uint16_t LasRecord::id() const { return load<std::uint16_t>(head, 18); }

bool is_las(std::string_view bytes) { return bytes.starts_with("LASF"); }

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

void set_creation_date(LasHeader& header) {
  using namespace std::chrono;
  sys_days today = floor<days>(system_clock::now());
  const char* variable = std::getenv("SOURCE_DATE_EPOCH");
  if (const std::string_view text = variable != nullptr ? variable : ""; !text.empty()) {
    std::uint32_t count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc() || end != text.data() + text.size()) {
      fail(ErrorKind::value, "SOURCE_DATE_EPOCH is ", in_quotes(text),
           "; expected a whole number of seconds since 1970");
    }
    today = floor<days>(sys_seconds(seconds(count)));
  }
  const year this_year = year_month_day(today).year();
  const days day = today - sys_days(this_year / January / 1) + days(1);
  store<std::uint16_t>(header.block, at::creation_date, day.count());
  store<std::uint16_t>(header.block, at::creation_date + 2, static_cast<int>(this_year));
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
