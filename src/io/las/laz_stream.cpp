// Checks a LAZ file, and prepares the stream that LASzip reads in its place.

#include <algorithm>
#include <optional>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "io/las/layout.hpp"
#include "io/las/laz.hpp"
#include "io/records.hpp"

namespace pumice::detail {
namespace {

/// Byte offsets in LASzip's record.
namespace at {
constexpr std::size_t compressor = 0;
constexpr std::size_t coder = 2;
constexpr std::size_t chunk_points = 12;
constexpr std::size_t item_count = 32;
constexpr std::size_t items = 34;
}  // namespace at

enum Compressor : std::uint16_t { unchunked = 1, chunked = 2, layered = 3 };

/// LASzip's code for a part of a point, and its size. In the record, a version follows them.
using Item = std::array<std::uint16_t, 2>;
constexpr std::size_t item_bytes = 6;
constexpr Item older_wave_packet{9, 29};
constexpr Item newer_wave_packet{13, 29};

std::vector<Item> expected_items(const LasHeader& header) {
  const LasParts parts = las_parts(header.point_format);
  const auto extra =
      static_cast<std::uint16_t>(header.record_bytes - standard_bytes(header.point_format));
  const bool is_older = header.point_format < 6;
  std::vector<Item> items{is_older ? Item{6, 20} : Item{10, 30}};
  if (is_older && parts.has_time) items.push_back({7, 8});
  if (parts.has_infrared) {
    items.push_back({12, 8});
  } else if (parts.has_color) {
    items.push_back(is_older ? Item{8, 6} : Item{11, 6});
  }
  if (parts.has_waveform) items.push_back(is_older ? older_wave_packet : newer_wave_packet);
  if (extra > 0) items.push_back(is_older ? Item{0, extra} : Item{14, extra});
  return items;
}

std::string checked_laszip_record(const LasHeader& header) {
  const auto record = std::ranges::find_if(header.records, &LasRecord::is_laszip);
  if (record == header.records.end()) {
    fail(ErrorKind::file, "it is damaged: its points are compressed, but it has no LASzip record");
  }
  const auto expect = [](bool condition) {
    if (condition) return;
    fail(ErrorKind::file, "it is damaged: its LASzip record does not match its point format");
  };
  const std::vector<Item> items = expected_items(header);
  const std::size_t size = at::items + items.size() * item_bytes;
  std::string payload = record->payload.substr(0, size);
  expect(payload.size() == size && load<std::uint16_t>(payload, at::item_count) == items.size());
  const auto compressor = load<std::uint16_t>(payload, at::compressor);
  expect(header.point_format < 6 ? compressor == unchunked || compressor == chunked
                                 : compressor == layered);
  expect(load<std::uint16_t>(payload, at::coder) == 0);
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::size_t item = at::items + i * item_bytes;
    expect(load<Item>(payload, item) == items[i]);
    // This part has one version, but the library lazrs calls it 2, which LASzip refuses.
    if (items[i] == older_wave_packet) store<std::uint16_t>(payload, item + sizeof(Item), 1);
    const int version = load<std::uint16_t>(payload, item + sizeof(Item));
    const int oldest = compressor != layered ? 1 : items[i] == newer_wave_packet ? 3 : 2;
    if (version < oldest || version > (compressor == layered ? 4 : 2)) {
      fail(ErrorKind::file, "its LASzip record asks for the unknown version ", version);
    }
  }
  return payload;
}

std::string fresh_front(const LasHeader& header, const std::string& laszip_record) {
  LasHeader fresh = new_las_header();
  fresh.records.push_back(LasRecord::make("laszip encoded", 22204, laszip_record));
  fresh.point_format = header.point_format;
  fresh.record_bytes = header.record_bytes;
  fresh.is_compressed = true;
  fresh.points = header.points;
  fresh.scale = header.scale;
  return las_front(fresh, {}, 0);
}

[[noreturn]] void fail_too_many(const LasHeader& header) {
  fail(ErrorKind::file, "it is truncated: the header declares ", header.points,
       " points, but the file holds fewer");
}

/// A chunk of LAS 1.4 holds its first point, its count, the size of each layer, and the layers.
/// LASzip allocates whatever those sizes say, so it starts only at chunks that were checked here.
void add_layered_entries(LazStream& laz, std::string_view rest, const LasHeader& header,
                         std::optional<std::int64_t> chunk_points, Pieces* pieces) {
  const LasParts parts = las_parts(header.point_format);
  const std::size_t layers = 9 + parts.has_color + parts.has_infrared + parts.has_waveform +
                             header.record_bytes - standard_bytes(header.point_format);
  const std::size_t sizes = header.record_bytes + 4;
  std::int64_t first = 0;
  while (first < header.points) {
    if (pieces != nullptr) pieces->passed(rest);
    std::size_t size = sizes + 4 * layers;
    if (size > rest.size()) fail_too_many(header);
    const std::int64_t count = load<std::uint32_t>(rest, header.record_bytes);
    for (std::size_t i = 0; i < layers; ++i) size += load<std::uint32_t>(rest, sizes + 4 * i);
    if (size > rest.size() || count == 0 || count > chunk_points.value_or(INT32_MAX)) {
      fail(ErrorKind::file, "it is truncated or damaged at point ", first);
    }
    if (count < std::min(chunk_points.value_or(0), header.points - first)) fail_too_many(header);
    laz.entries.push_back({first, chunk_points ? header.points : first + count, rest});
    rest.remove_prefix(size);
    first += count;
  }
  laz.holds_more = first > header.points || rest.size() > sizes + 4 * layers;
}

/// The points start with the position of the chunk table, which lies `table` bytes after that.
std::string with_table_position(std::string front, std::uint64_t table) {
  const std::size_t first_point = front.size();
  front.resize(first_point + 8);
  store<std::uint64_t>(front, first_point, first_point + table);
  return front;
}

}  // namespace

LazStream make_laz_stream(std::string_view bytes, const LasFile& file, Pieces* pieces) {
  // Even equal points compress no further.
  constexpr std::int64_t most_points_per_byte = 2048;
  // With a few bytes for each of a record's, more than any writer leaves in a file of no points.
  constexpr std::int64_t empty_chunk_bytes = 128;
  const LasHeader& header = file.header;
  const std::string_view data = file.point_data;
  std::string record = checked_laszip_record(header);
  if (header.points == 0) {
    return {.holds_more = std::ssize(data) > empty_chunk_bytes + 8 * header.record_bytes};
  }
  if (data.size() < 16 || header.points / most_points_per_byte > std::ssize(data)) {
    fail_too_many(header);
  }
  const auto compressor = load<std::uint16_t>(record, at::compressor);
  if (compressor == unchunked) {
    return {fresh_front(header, record), {{0, header.points, data}}, header.points};
  }

  // The points start with the chunk table's position, unless their writer had to put it last.
  auto table = load<std::uint64_t>(data, 0);
  if (table == UINT64_MAX) table = load<std::uint64_t>(bytes, bytes.size() - 8);
  table -= data.data() - bytes.data();
  if (table < 8 || table > data.size() - 8) {
    fail(ErrorKind::file, "it is truncated: its table of compressed chunks is missing");
  }
  const std::int64_t chunks = load<std::uint32_t>(data, table + 4);
  const std::int64_t chunk_points = load<std::uint32_t>(record, at::chunk_points);
  if (load<std::uint32_t>(data, table) != 0 || chunks == 0 || chunks > std::ssize(data) ||
      chunk_points == 0) {
    fail(ErrorKind::file, "it is damaged: its table of compressed chunks is not valid");
  }
  const bool varies = chunk_points == UINT32_MAX;
  if (!varies && ceil_div(header.points, chunk_points) > chunks) fail_too_many(header);
  if (compressor == chunked) {
    return {with_table_position(fresh_front(header, record), table),
            {{0, header.points, data.substr(8)}},
            varies ? 1 : chunk_points,
            true,
            !varies && ceil_div(header.points, chunk_points) < chunks};
  }
  // A position that names itself means that there is no table. LASzip then needs a fixed size.
  if (varies) store<std::uint32_t>(record, at::chunk_points, INT32_MAX);
  LazStream laz{with_table_position(fresh_front(header, record), 0), {}, varies ? 1 : chunk_points};
  add_layered_entries(laz, data.substr(8, table - 8), header,
                      varies ? std::nullopt : std::optional(chunk_points), pieces);
  return laz;
}

}  // namespace pumice::detail
