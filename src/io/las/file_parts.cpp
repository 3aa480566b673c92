// Finds a LAS file's header, records and points, even where the header is wrong about them.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/fail.hpp"
#include "io/las/header.hpp"
#include "io/las/header_layout.hpp"
#include "io/records.hpp"

namespace pumice::detail {
namespace {

using namespace las_layout;

[[noreturn]] void fail_truncated(std::string_view part) {
  fail(ErrorKind::file, "it is truncated within its ", part);
}

/// The size that the record at the front of `rest` claims, which starts with a whole head.
std::uint64_t claimed_bytes(std::string_view rest, bool is_extended) {
  if (!is_extended) return head_bytes + load<std::uint16_t>(rest, length_in_head);
  return extended_head_bytes +
         std::min<std::uint64_t>(load<std::uint64_t>(rest, length_in_head), INT64_MAX);
}

bool starts_with_record(std::string_view rest, bool is_extended) {
  return rest.size() >= (is_extended ? extended_head_bytes : head_bytes) &&
         claimed_bytes(rest, is_extended) <= rest.size();
}

/// Whether `rest` starts with a head that names its user, as other bytes seldom seem to.
bool starts_with_named_head(std::string_view rest, bool is_extended) {
  if (rest.size() < (is_extended ? extended_head_bytes : head_bytes)) return false;
  const std::string_view field = rest.substr(2, 16);
  const std::string_view user = fixed_text(field);
  const auto reserved = load<std::uint16_t>(rest, 0);
  return (reserved == 0 || reserved == 0xaabb) && user.size() > 2 &&
         field.find_first_not_of('\0', user.size()) == std::string_view::npos &&
         std::ranges::all_of(user, [](char c) { return c >= ' ' && c <= '~'; });
}

bool starts_with_named_record(std::string_view rest, bool is_extended) {
  return starts_with_named_head(rest, is_extended) && starts_with_record(rest, is_extended);
}

/// Takes a record from the front of `rest`, or as much of its payload as there is.
LasRecord take_record(std::string_view& rest, bool is_extended) {
  const std::size_t head = is_extended ? extended_head_bytes : head_bytes;
  const std::string_view record = rest.substr(0, claimed_bytes(rest, is_extended));
  rest.remove_prefix(record.size());
  return {std::string(record.substr(0, head)), std::string(record.substr(head)), is_extended};
}

void check_record_count(LasFile& file, std::int64_t declared, bool is_extended) {
  const auto found = std::ranges::count(file.header.records, is_extended, &LasRecord::is_extended);
  if (found == declared) return;
  file.warnings.push_back(join_text("the header declares ", declared,
                                    is_extended ? " extended" : "",
                                    " variable-length record(s), but the file holds ", found));
}

LasHeader parse_block(std::string_view bytes, std::vector<std::string>& warnings) {
  if (bytes.size() < block_sizes[0]) fail_truncated("header");
  LasHeader header;
  const int major_version = load<std::uint8_t>(bytes, at::major_version);
  header.minor_version = load<std::uint8_t>(bytes, at::minor_version);
  if (major_version != 1 || header.minor_version > 5) {
    fail(ErrorKind::file, "it has LAS version ", major_version, ".", header.minor_version,
         "; expected 1.0 to 1.5");
  }
  const std::size_t standard = block_sizes[header.minor_version];
  const std::size_t first_point = load<std::uint32_t>(bytes, at::first_point);
  std::size_t size = load<std::uint16_t>(bytes, at::block_size);
  const bool hides_record = size > standard && bytes.size() > standard &&
                            starts_with_named_record(bytes.substr(standard), false);
  if (hides_record || (size > first_point && first_point >= standard)) {
    warnings.push_back(join_text("the header gives its own size as ", size,
                                 " bytes, which reaches into what follows; took it as ", standard));
    size = standard;
  }
  // Some files of LAS 1.3 and 1.5 have the header of the version before.
  if (size < block_sizes[header.minor_version >= 4 ? 4 : 0]) {
    fail(ErrorKind::file, "it is damaged: its header has only ", size, " bytes");
  }
  if (size > bytes.size()) fail_truncated("header");
  header.block = bytes.substr(0, size);

  const int format = load<std::uint8_t>(bytes, at::point_format);
  header.point_format = format & 0x3f;
  header.is_compressed = format != header.point_format;
  header.record_bytes = load<std::uint16_t>(bytes, at::record_bytes);
  const auto points = header.minor_version >= 4 ? load<std::uint64_t>(bytes, at::points) : 0;
  const auto legacy_points = load<std::uint32_t>(bytes, at::legacy_points);
  header.points = points > 0 ? static_cast<std::int64_t>(std::min<std::uint64_t>(points, INT64_MAX))
                             : legacy_points;
  if (legacy_points != 0 && legacy_points != header.points) {
    warnings.push_back(join_text("the header declares both ", points, " and ", legacy_points,
                                 " points; went by the first"));
  }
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

/// Where points that start at `first_point` end by the header's count or, in LAZ, by the position
/// of their chunk table. Nothing if that is not within the file.
std::optional<std::size_t> end_of_points(std::string_view bytes, std::size_t first_point,
                                         const LasHeader& header) {
  if (first_point > bytes.size()) return std::nullopt;
  const std::int64_t room = std::ssize(bytes.substr(first_point));
  if (!header.is_compressed) {
    if (header.points > room / std::max(header.record_bytes, 1)) return std::nullopt;
    return first_point + header.points * header.record_bytes;
  }
  const auto table = room < 8 ? 0 : load<std::uint64_t>(bytes, first_point);
  return table > first_point && table <= bytes.size() ? std::optional(table) : std::nullopt;
}

/// Whether points that start at `first_point` are followed by what should follow them.
bool points_fit(std::string_view bytes, std::size_t first_point, const LasHeader& header) {
  const std::optional<std::size_t> end = end_of_points(bytes, first_point, header);
  if (!end) return false;
  const std::string_view rest = bytes.substr(*end);
  if (header.is_compressed) return rest.size() >= 8 && load<std::uint32_t>(rest, 0) == 0;
  return rest.empty() || starts_with_named_record(rest, true);
}

/// Reads the records that follow the header block. Returns where the points start.
std::size_t parse_records(std::string_view bytes, LasFile& file) {
  LasHeader& header = file.header;
  std::size_t first_point = load<std::uint32_t>(bytes, at::first_point);
  const std::int64_t declared = load<std::uint32_t>(bytes, at::record_count);
  if (first_point > bytes.size()) fail_truncated("variable-length records");
  if (!points_fit(bytes, first_point, header)) {
    std::string_view rest = bytes.substr(header.block.size());
    for (auto count = declared; count > 0 && starts_with_named_record(rest, false); --count) {
      rest.remove_prefix(claimed_bytes(rest, false));
    }
    // A later start may follow padding, and only compressed points show that it does not.
    const std::size_t end = bytes.size() - rest.size();
    if ((first_point < end || header.is_compressed) && points_fit(bytes, end, header)) {
      file.warnings.push_back(join_text("the header puts the points at byte ", first_point,
                                        ", but they start at byte ", end));
      first_point = end;
    }
  }
  if (first_point < header.block.size()) {
    fail(ErrorKind::file, "it is damaged: its points start within its header");
  }
  std::string_view rest = bytes.substr(0, first_point).substr(header.block.size());
  while (starts_with_named_record(rest, false) ||
         (std::ssize(header.records) < declared && starts_with_record(rest, false))) {
    header.records.push_back(take_record(rest, false));
  }
  if (std::ssize(header.records) < declared && starts_with_named_head(rest, false)) {
    if (!points_fit(bytes, first_point, header)) fail_truncated("variable-length records");
    header.records.push_back(take_record(rest, false));
    file.warnings.emplace_back("the last variable-length record is shorter than it declares");
  }
  header.padding = rest;
  check_record_count(file, declared, false);
  return first_point;
}

/// Where the extended records start, which the header gives as `stated`; else the file's size.
std::size_t find_extended_records(std::string_view bytes, std::size_t first_point,
                                  std::uint64_t stated, const LasHeader& header) {
  const std::optional<std::size_t> end = end_of_points(bytes, first_point, header);
  if (stated >= first_point && stated < bytes.size()) {
    const std::string_view rest = bytes.substr(stated);
    const bool is_after_points = !end || stated >= *end + (header.is_compressed ? 8 : 0);
    if (starts_with_named_head(rest, true) || (is_after_points && starts_with_record(rest, true) &&
                                               claimed_bytes(rest, true) > extended_head_bytes)) {
      return stated;
    }
  }
  if (!end) return bytes.size();
  // A chunk table does not give its size, and takes a few bytes for each chunk.
  const std::size_t reach = header.is_compressed ? 1 << 20 : 1;
  for (std::size_t start = *end; start < std::min(*end + reach, bytes.size()); ++start) {
    if (starts_with_named_record(bytes.substr(start), true)) return start;
  }
  return bytes.size();
}

/// Returns where the first one starts, or the file's size.
std::size_t parse_extended_records(std::string_view bytes, std::size_t first_point, LasFile& file,
                                   const Pieces* pieces) {
  LasHeader& header = file.header;
  if (header.minor_version < 3) return bytes.size();
  const auto waveform = load<std::uint64_t>(header.block, at::waveform);
  std::uint64_t stated = waveform;
  std::int64_t declared = waveform >= first_point && waveform < bytes.size() ? 1 : 0;
  if (header.minor_version >= 4 && load<std::uint32_t>(bytes, at::extended_count) > 0) {
    stated = load<std::uint64_t>(bytes, at::first_extended);
    declared = load<std::uint32_t>(bytes, at::extended_count);
  }
  if (header.minor_version == 3 && declared == 0) return bytes.size();
  const std::size_t start = find_extended_records(bytes, first_point, stated, header);
  if (declared > 0 && start != stated && start < bytes.size()) {
    file.warnings.push_back(join_text("the header puts the extended records at byte ", stated,
                                      ", but they start at byte ", start));
  }
  // Reading and writing each hold a few copies of the header.
  constexpr double copies = 6;
  if (pieces != nullptr) pieces->require(copies * (bytes.size() - start), "its extended records");
  std::string_view rest = bytes.substr(start);
  for (std::int64_t found = 0;
       starts_with_named_head(rest, true) || (found < declared && starts_with_record(rest, true));
       ++found) {
    if (!starts_with_record(rest, true)) {
      file.warnings.emplace_back("the last extended record is shorter than it declares");
    }
    const bool is_waveform =
        bytes.size() - rest.size() == (waveform != 0 && waveform == stated ? start : waveform);
    header.records.push_back(take_record(rest, true));
    header.records.back().is_waveform = is_waveform;
  }
  check_record_count(file, declared, true);
  return start;
}

/// Lowers the count of uncompressed points to those that the file holds, unless it was cut short.
void check_point_count(LasFile& file) {
  LasHeader& header = file.header;
  const std::int64_t size = std::max(header.record_bytes, 1);
  const std::int64_t held = std::ssize(file.point_data) / size;
  if (header.points <= held) return;
  const auto legacy = load<std::array<std::uint32_t, 5>>(header.block, at::legacy_returns);
  double returns = std::accumulate(legacy.begin(), legacy.end(), 0.0);
  if (header.minor_version >= 4) {
    const auto counts = load<std::array<std::uint64_t, 15>>(header.block, at::returns);
    returns = std::max(returns, std::accumulate(counts.begin(), counts.end(), 0.0));
  }
  const bool lacks_its_end = header.minor_version >= 4 &&
                             load<std::uint32_t>(header.block, at::extended_count) > 0 &&
                             std::ranges::none_of(header.records, &LasRecord::is_extended);
  const std::string finding =
      join_text("the header declares ", header.points, " points, but the file holds ", held);
  if (held == 0 || std::ssize(file.point_data) % size != 0 || returns > static_cast<double>(held) ||
      lacks_its_end) {
    fail(ErrorKind::file, "it is truncated: ", finding);
  }
  file.warnings.push_back(finding + "; read those, but the file may have been cut short");
  header.points = held;
}

}  // namespace

LasFile parse_las_file(std::string_view bytes, const Pieces* pieces) {
  LasFile file;
  LasHeader& header = file.header;
  header = parse_block(bytes, file.warnings);
  const std::size_t first_point = parse_records(bytes, file);
  header.block.resize(std::max(header.block.size(), block_sizes[header.minor_version]));
  const std::size_t end = parse_extended_records(bytes, first_point, file, pieces);
  file.point_data = bytes.substr(first_point, end - first_point);
  if (!header.is_compressed) check_point_count(file);
  return file;
}

}  // namespace pumice::detail
