// Checks a LAZ file, and prepares the stream that LASzip reads in its place.

#include <algorithm>
#include <optional>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "io/las/chunk_table.hpp"
#include "io/las/layout.hpp"
#include "io/las/laz.hpp"
#include "io/records.hpp"

namespace pumice::detail {
namespace {

/// Byte offsets in LASzip's record.
namespace laszip_at {
constexpr std::size_t compressor = 0;
constexpr std::size_t coder = 2;
constexpr std::size_t chunk_points = 12;
constexpr std::size_t item_count = 32;
constexpr std::size_t items = 34;
}  // namespace laszip_at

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
  const std::size_t size = laszip_at::items + items.size() * item_bytes;
  std::string payload = record->payload.substr(0, size);
  expect(payload.size() == size &&
         load<std::uint16_t>(payload, laszip_at::item_count) == items.size());
  const auto compressor = load<std::uint16_t>(payload, laszip_at::compressor);
  expect(header.point_format < 6 ? compressor == unchunked || compressor == chunked
                                 : compressor == layered);
  expect(load<std::uint16_t>(payload, laszip_at::coder) == 0);
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::size_t item = laszip_at::items + i * item_bytes;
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

struct ChunkTable {
  /// From the start of the point data.
  std::uint64_t position;
  std::int64_t chunks;
};

/// The points start with the chunk table's position, unless their writer had to put it last.
std::uint64_t table_position(std::string_view bytes, std::string_view data) {
  auto position = load<std::uint64_t>(data, 0);
  if (position == UINT64_MAX) position = load<std::uint64_t>(bytes, bytes.size() - 8);
  return position - (data.data() - bytes.data());
}

std::optional<ChunkTable> table_at(std::string_view data, std::uint64_t position) {
  if (position < 8 || position > data.size() - 8) return std::nullopt;
  const auto [version, chunks] = load<std::array<std::uint32_t, 2>>(data, position);
  if (version != 0 || chunks == 0 || chunks > data.size()) return std::nullopt;
  return ChunkTable{position, chunks};
}

/// What precedes the layers in a chunk of LAS 1.4: its first point, its count and their sizes.
std::size_t chunk_head_bytes(const LasHeader& header) {
  const LasParts parts = las_parts(header.point_format);
  const std::size_t layers = 9 + parts.has_color + parts.has_infrared + parts.has_waveform +
                             header.record_bytes - standard_bytes(header.point_format);
  return header.record_bytes + 4 + 4 * layers;
}

/// Takes the chunks that hold the declared points from the front of `rest`. LASzip allocates
/// whatever their heads say, so it starts only at chunks that were checked here.
std::vector<LazEntry> take_layered_chunks(std::string_view& rest, const LasHeader& header,
                                          Pieces* pieces) {
  const std::size_t head = chunk_head_bytes(header);
  std::vector<LazEntry> entries;
  for (std::int64_t first = 0; first < header.points; first = entries.back().end_point) {
    if (pieces != nullptr) pieces->passed(rest);
    if (head > rest.size()) fail_too_many(header);
    const std::int64_t count = load<std::uint32_t>(rest, header.record_bytes);
    std::size_t size = head;
    for (std::size_t at = header.record_bytes + 4; at < head; at += 4) {
      size += load<std::uint32_t>(rest, at);
    }
    if (size > rest.size() || count == 0 || count > INT32_MAX) {
      fail(ErrorKind::file, "it is truncated or damaged at point ", first);
    }
    entries.push_back({first, first + count, rest.substr(0, size)});
    rest.remove_prefix(size);
  }
  return entries;
}

/// The points start with the position of the chunk table, which lies `table` bytes after that.
std::string with_table_position(std::string front, std::uint64_t table) {
  const std::size_t first_point = front.size();
  front.resize(first_point + 8);
  store<std::uint64_t>(front, first_point, first_point + table);
  return front;
}

/// Whether `table` lists these chunks, with or without their points.
bool lists_chunks(std::string_view table, const std::vector<LazEntry>& entries) {
  std::vector<LazChunk> chunks;
  for (const LazEntry& entry : entries) {
    if (entry.bytes.size() > INT32_MAX) return true;
    chunks.push_back({static_cast<std::int32_t>(entry.end_point - entry.first_point),
                      static_cast<std::int32_t>(entry.bytes.size())});
  }
  return std::ranges::any_of(std::array{false, true}, [&](bool points_vary) {
    // A writer is free in how it ends the code, which takes the last four bytes.
    const std::string expected = laz_chunk_table(chunks, points_vary);
    return table.starts_with(std::string_view(expected).substr(0, expected.size() - 4));
  });
}

/// These chunks give their own sizes, so the table and the stated size are only checked.
LazStream layered_stream(LasFile& file, std::string record, std::optional<ChunkTable> table,
                         Pieces* pieces) {
  const LasHeader& header = file.header;
  const std::uint32_t stated = load<std::uint32_t>(record, laszip_at::chunk_points);
  // A position that names itself means that there is no table. LASzip then needs a fixed size.
  store<std::uint32_t>(record, laszip_at::chunk_points, INT32_MAX);
  std::string_view rest = file.point_data.substr(8);
  LazStream laz{with_table_position(fresh_front(header, record), 0),
                take_layered_chunks(rest, header, pieces)};
  const std::int64_t held = laz.entries.back().end_point;
  const bool is_as_stated = std::ranges::all_of(laz.entries, [&](const LazEntry& entry) {
    const std::int64_t count = entry.end_point - entry.first_point;
    return count == stated || (count < stated && entry.end_point == held);
  });
  if (!is_as_stated && stated != varying_chunks) {
    if (held != header.points)
      fail(ErrorKind::file, "it is damaged: its chunks hold ", held,
           " points, but the header declares ", header.points);
    file.warnings.push_back(join_text("the LASzip record declares chunks of ", stated,
                                      " points; went by the sizes that the chunks give"));
  }
  const std::size_t end = file.point_data.size() - rest.size();
  const bool has_further_chunk = table && table->position > end + chunk_head_bytes(header);
  laz.holds_more = held > header.points || has_further_chunk;
  // Some writers list an empty chunk last.
  const std::int64_t unread_chunks = table ? table->chunks - std::ssize(laz.entries) : -1;
  if (unread_chunks < 0 || table->position < end || (unread_chunks > 1 && !has_further_chunk) ||
      (unread_chunks == 0 && !lists_chunks(file.point_data.substr(table->position), laz.entries))) {
    file.warnings.emplace_back(wrong_chunk_table);
  }
  return laz;
}

}  // namespace

std::size_t check_laz(const LazStream& laz, const LasHeader& header, Pieces* pieces) {
  const std::string_view bytes = laz.entries.at(0).bytes;
  return decompress_laz(laz, header, 0, header.points, [&](std::int64_t first, auto /*records*/) {
    const double done = static_cast<double>(first) / header.points;
    if (pieces != nullptr)
      pieces->passed(bytes.substr(static_cast<std::size_t>(done * bytes.size())));
  });
}

std::optional<LazStream> without_chunk_table(std::string_view bytes, const LasFile& file,
                                             Pieces* pieces) {
  const LasHeader& header = file.header;
  const std::string_view data = file.point_data;
  std::string record = checked_laszip_record(header);
  for (const std::uint32_t size :
       {load<std::uint32_t>(record, laszip_at::chunk_points), usual_chunk_points}) {
    if (size == 0 || size == varying_chunks) continue;
    store(record, laszip_at::chunk_points, size);
    LazStream laz{with_table_position(fresh_front(header, record), 0),
                  {{0, header.points, data.substr(8)}},
                  header.points};
    try {
      // Damaged points decompress too, but then do not end where the table starts.
      const std::size_t end = 8 + check_laz(laz, header, pieces);
      const std::optional<ChunkTable> table = table_at(data, end);
      if (end == data.size() || end == table_position(bytes, data) ||
          (table && table->chunks == ceil_div(header.points, std::int64_t{size}))) {
        return laz;
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::file) throw;
    }
    if (size == usual_chunk_points) break;
  }
  return std::nullopt;
}

LazStream make_laz_stream(std::string_view bytes, LasFile& file, Pieces* pieces) {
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
  const auto compressor = load<std::uint16_t>(record, laszip_at::compressor);
  if (compressor == unchunked) {
    return {fresh_front(header, record), {{0, header.points, data}}, header.points};
  }

  const std::optional<ChunkTable> table = table_at(data, table_position(bytes, data));
  if (compressor == layered) return layered_stream(file, record, table, pieces);
  if (load<std::uint32_t>(record, laszip_at::chunk_points) == 0) {
    file.warnings.emplace_back("the LASzip record declares chunks of 0 points");
    store(record, laszip_at::chunk_points, varying_chunks);
  }
  const std::int64_t chunk_points = load<std::uint32_t>(record, laszip_at::chunk_points);
  const bool varies = chunk_points == varying_chunks;
  const std::int64_t needed = ceil_div(header.points, chunk_points);
  if (!table) return {.has_wrong_table = true};
  const bool fits_usual_size =
      ceil_div(header.points, std::int64_t{usual_chunk_points}) == table->chunks;
  if (!varies && (needed > table->chunks || (needed < table->chunks && fits_usual_size))) {
    return {.has_wrong_table = true};
  }
  return {with_table_position(fresh_front(header, record), table->position),
          {{0, header.points, data.substr(8)}},
          varies ? 1 : chunk_points,
          true,
          !varies && needed < table->chunks};
}

}  // namespace pumice::detail
