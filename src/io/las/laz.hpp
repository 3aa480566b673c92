#pragma once

// Turns LAS point records into LAZ and back, through LASzip. LASzip can crash on a damaged header,
// so it is never shown a file's own.

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>

#include "io/las/header.hpp"

namespace pumice::detail {

/// A place where LASzip can start.
struct LazEntry {
  std::int64_t first_point = 0;
  /// It can carry on up to this point.
  std::int64_t end_point = 0;
  std::string_view bytes;
};

/// A LAZ file in two pieces: a fresh header, and the input's compressed points from any entry.
struct LazStream {
  std::string front{};
  /// In order of their first points.
  std::vector<LazEntry> entries{};
  /// For point formats 0 to 5, the points in each chunk, or 1 if that varies. In the others, each
  /// chunk is an entry.
  std::int64_t chunk_points = 1;
  /// If not, LASzip cannot seek.
  bool has_table = false;
  /// Whether points are known to follow the declared ones. Before LAS 1.4's point formats, a chunk
  /// has no count, so only a whole further chunk shows.
  bool holds_more = false;
  /// Whether `without_chunk_table` must take its place.
  bool has_wrong_table = false;

  const LazEntry& entry_of(std::int64_t point) const {
    return *(std::ranges::upper_bound(entries, point, {}, &LazEntry::first_point) - 1);
  }
};

/// Checks that the file is consistent, and can hold the points that it claims.
LazStream make_laz_stream(std::string_view bytes, LasFile& file, Pieces* pieces);

/// For point formats 0 to 5, if the chunk table cannot be used: a stream that is read from its
/// start. It decompresses every point to check that they are whole, and gives nothing if not.
std::optional<LazStream> without_chunk_table(std::string_view bytes, const LasFile& file,
                                             Pieces* pieces);

/// Decompresses every point, only to check it. Returns what `decompress_laz` does.
std::size_t check_laz(const LazStream& laz, const LasHeader& header, Pieces* pieces);

inline constexpr std::string_view wrong_chunk_table =
    "the size or the table of the compressed chunks is wrong; read the points without the table";

inline constexpr std::int64_t laz_batch_points = 2048;

/// Takes the number of the first point in a run of records, and the records.
using RecordSink = std::function<void(std::int64_t first, std::string_view records)>;

/// Passes the points from `begin` up to `end` to `sink`, `laz_batch_points` at a time. Returns
/// how far that read into the bytes of the last entry.
std::size_t decompress_laz(const LazStream& laz, const LasHeader& header, std::int64_t begin,
                           std::int64_t end, const RecordSink& sink);

/// Values for the number of points in a chunk.
inline constexpr std::uint32_t usual_chunk_points = 50'000;
inline constexpr std::uint32_t varying_chunks = UINT32_MAX;

/// The record that tells a reader how the points were compressed.
LasRecord laszip_record(const LasHeader& header, std::uint32_t chunk_points);

/// Compresses the points of one chunk.
class LazEncoder {
 public:
  virtual ~LazEncoder() = default;

  virtual void write(std::string_view records) = 0;
  virtual void finish() = 0;
  /// The chunk's bytes that have become known since the last call.
  virtual std::string take_bytes() = 0;
};

std::unique_ptr<LazEncoder> make_laz_encoder(int point_format, int record_bytes);

}  // namespace pumice::detail
