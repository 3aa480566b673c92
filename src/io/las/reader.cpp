#include <algorithm>
#include <atomic>

#include "core/integer_math.hpp"
#include "io/cloud_stream.hpp"
#include "io/format_table.hpp"
#include "io/las/copc.hpp"
#include "io/las/layout.hpp"
#include "io/las/laz.hpp"
#include "io/parallel.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"

namespace pumice::detail {
namespace {

/// Spreads records over a cloud's fields. Threads may share it, for different points.
class Unpacker {
 public:
  Unpacker(const LasHeader& header, std::int64_t points) : record_bytes_(header.record_bytes) {
    std::vector<LasDimension> dimensions = standard_dimensions(header);
    for (const LasExtra& extra : extra_dimensions(header)) {
      dimensions.insert(dimensions.end(), extra.dimensions.begin(), extra.dimensions.end());
    }
    read_coordinate_system(header, cloud_.metadata());
    const auto add = [&](const LasDimension& dimension, int bit) {
      const Tensor values = empty({points}, dimension.scaling ? DType::float64 : dimension.dtype);
      cloud_.add(dimension.name, values);
      targets_.push_back({dimension, bit, static_cast<char*>(values.data())});
    };
    int bit = 0;
    for (const LasDimension& dimension : dimensions) {
      add(dimension, bit);
      bit += dimension.bits > 0 ? dimension.bits : 8 * itemsize(dimension.dtype);
    }
    for (std::size_t i = 0; i < dimensions.size(); ++i) {
      if (dimensions[i].stored_name.empty()) continue;
      add({dimensions[i].stored_name, dimensions[i].dtype}, targets_[i].bit);
    }
  }

  const PointCloud& cloud() const { return cloud_; }

  void operator()(std::int64_t first, std::string_view records) const {
    const std::int64_t stride = record_bytes_;
    const std::int64_t count = std::ssize(records) / stride;
    for (const auto& [dimension, bit, values] : targets_) {
      const std::string_view source = records.substr(bit / 8);
      if (dimension.scaling) {
        scale(source, count, dimension, reinterpret_cast<double*>(values) + first);
      } else if (dimension.bits > 0) {
        const int shift = bit % 8;
        const int mask = (1 << dimension.bits) - 1;
        char* target = values + first;
        for (std::int64_t i = 0; i < count; ++i) target[i] = source[i * stride] >> shift & mask;
      } else {
        unpack(records.data() + bit / 8, count, stride, {dimension.dtype},
               values + first * itemsize(dimension.dtype));
      }
    }
  }

 private:
  void scale(std::string_view source, std::int64_t count, const LasDimension& dimension,
             double* target) const {
    const LasDimension::Scaling scaling = *dimension.scaling;
    visit_dtype(dimension.dtype, [&]<class T>() {
      if constexpr (std::is_arithmetic_v<T>) {
        for (std::int64_t i = 0; i < count; ++i) {
          const auto stored = static_cast<double>(load<T>(source, i * record_bytes_));
          target[i] = scaling.apply(stored);
        }
      }
    });
  }

  struct Target {
    LasDimension dimension;
    /// Its position in a record.
    int bit;
    char* values;
  };
  std::int64_t record_bytes_;
  std::vector<Target> targets_;
  PointCloud cloud_;
};

/// Calls `read(first, last)` on each thread, for ranges that cover the points from `begin` up to
/// `end`. `nearest_start(point)` gives a point from which reading is cheap.
template <class NearestStart, class Read>
void read_in_parallel(std::int64_t begin, std::int64_t end, const NearestStart& nearest_start,
                      const Read& read) {
  constexpr std::int64_t least_share = 1 << 14;
  // A failure or an interruption stops the other threads only between tasks.
  constexpr std::int64_t most_share = 1 << 19;
  const std::int64_t points = end - begin;
  const std::int64_t rounds = ceil_div(points + 1, most_share * num_threads());
  const std::int64_t tasks =
      std::clamp<std::int64_t>(points / least_share, 1, rounds * num_threads());
  const auto start = [&](std::int64_t task) {
    if (task == 0 || task == tasks) return task == 0 ? begin : end;
    return std::clamp<std::int64_t>(nearest_start(begin + points / tasks * task), begin, end);
  };
  run_fallible_tasks(tasks, num_threads(), [&](std::int64_t task) {
    if (start(task) < start(task + 1)) read(start(task), start(task + 1));
  });
}

/// How many points make a piece. As far as memory allows, each thread gets as many chunks of LAZ
/// as the others, here and in a writer that takes the pieces.
std::int64_t piece_points(const LasHeader& header, const Pieces* pieces) {
  if (pieces == nullptr) return header.points;
  constexpr std::int64_t chunk = usual_chunk_points;
  const std::int64_t chunk_each = chunk * num_threads();
  const std::int64_t rows = pieces->rows(header.record_bytes);
  if (rows >= chunk_each) return rows / chunk_each * chunk_each;
  const std::int64_t most = most_points_in_piece(Unpacker(header, 0).cloud(), pieces->bytes());
  return std::max(rows, std::min(chunk_each, most / chunk * chunk));
}

/// Calls `read(begin, end)` for each piece of at most `rows` points, and returns the last piece's
/// cloud. `last_start(point)` gives the last point up to that one at which a piece may start.
template <class LastStart, class Read>
PointCloud read_pieces(Pieces* pieces, std::int64_t points, std::int64_t rows,
                       const LastStart& last_start, const Read& read) {
  std::int64_t begin = 0;
  while (points - begin > rows) {
    const std::int64_t end = last_start(begin + rows);
    pieces->hand_over(read(begin, end), static_cast<double>(end) / points);
    begin = end;
  }
  return read(begin, points);
}

void note_unread(PointCloud& cloud, const std::string& part) {
  cloud.metadata().omitted.push_back(part);
  cloud.metadata().warnings.push_back("did not read the file's " + part);
}

PointCloud read_plain_points(const LasFile& file, Pieces* pieces) {
  // Small enough to stay in the cache while each field is taken from it.
  constexpr std::int64_t batch = 512;
  const LasHeader& header = file.header;
  const std::int64_t size = header.record_bytes;
  const std::int64_t held = std::ssize(file.point_data) / std::max<std::int64_t>(size, 1);
  const auto read = [&](std::int64_t start, std::int64_t stop) {
    const Unpacker unpacker(header, stop - start);
    read_in_parallel(start, stop, std::identity(), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t first = begin; first < end; first += batch) {
        unpacker(first - start,
                 file.point_data.substr(first * size, std::min(batch, end - first) * size));
      }
    });
    return unpacker.cloud();
  };
  PointCloud cloud =
      read_pieces(pieces, header.points, piece_points(header, pieces), std::identity(), read);
  if (held > header.points) {
    note_unread(cloud, join_text("last ", (held - header.points) * size,
                                 " bytes, after the declared points"));
  }
  return cloud;
}

/// Decompresses a file's points, and does without its chunk table from where that proves wrong.
class LazReader {
 public:
  LazReader(std::string_view bytes, LasFile& file, Pieces* pieces)
      : bytes_(bytes),
        file_(file),
        header_(file.header),
        pieces_(pieces),
        laz_(make_laz_stream(bytes, file, pieces)),
        index_(read_copc_index(bytes, header_, laz_)) {
    if (laz_.has_wrong_table && !drop_table()) {
      fail(ErrorKind::file, "it is truncated or damaged: its compressed chunks do not hold the ",
           header_.points, " points that the header declares");
    }
  }

  PointCloud read() {
    PointCloud cloud;
    try {
      cloud = read_rest();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::file || !laz_.has_table || !drop_table()) throw;
      cloud = read_rest();
    }
    if (laz_.holds_more) {
      note_unread(cloud, join_text("further points, after the declared ", header_.points));
    }
    if (index_) index_->digest = digest_;
    return cloud;
  }

  /// Complete after `read`.
  const std::optional<CopcIndex>& copc_index() const { return index_; }

 private:
  bool drop_table() {
    std::optional<LazStream> laz = without_chunk_table(bytes_, file_, pieces_);
    if (!laz) return false;
    laz_ = std::move(*laz);
    file_.warnings.emplace_back(wrong_chunk_table);
    return true;
  }

  void decompress(std::int64_t begin, std::int64_t end, const RecordSink& sink) {
    decompress_laz(laz_, header_, begin, end, [&](std::int64_t first, std::string_view records) {
      if (index_) digest_ += position_digest(header_, first, records);
      sink(first, records);
    });
  }

  /// In LAS 1.4's point formats, each chunk is an entry.
  bool has_chunk_entries() const { return header_.point_format >= 6; }

  /// The chunk that holds a point, as its first point and its end. If the chunks' sizes are
  /// unknown, each point stands for one.
  std::pair<std::int64_t, std::int64_t> chunk_of(std::int64_t point) const {
    if (has_chunk_entries()) {
      const LazEntry& entry = laz_.entry_of(point);
      return {entry.first_point, entry.end_point};
    }
    const std::int64_t first = point / laz_.chunk_points * laz_.chunk_points;
    return {first, first + laz_.chunk_points};
  }

  bool chunks_fit(std::int64_t rows) const {
    if (!has_chunk_entries()) return laz_.chunk_points > 1 && laz_.chunk_points <= rows;
    return std::ranges::all_of(laz_.entries, [&](const LazEntry& entry) {
      return entry.end_point - entry.first_point <= rows;
    });
  }

  /// Reads the points that have not been handed over.
  PointCloud read_rest() {
    const std::int64_t rows = piece_points(header_, pieces_);
    if (rows < header_.points && !chunks_fit(rows)) return read_in_sequence();
    return read_pieces(
        pieces_, header_.points, rows, [&](std::int64_t point) { return chunk_of(point).first; },
        [&](std::int64_t start, std::int64_t stop) { return read_chunks(start, stop); });
  }

  /// `start` is the first point of a chunk.
  PointCloud read_chunks(std::int64_t start, std::int64_t stop) {
    handed_over_ = start;
    const Unpacker unpacker(header_, stop - start);
    const auto nearest_start = [&](std::int64_t point) {
      const auto [first, end] = chunk_of(point);
      return point - first < end - point ? first : end;
    };
    read_in_parallel(start, stop, nearest_start, [&](std::int64_t begin, std::int64_t end) {
      decompress(begin, end,
                 [&](std::int64_t first, auto records) { unpacker(first - start, records); });
    });
    return unpacker.cloud();
  }

  /// Reads without seeking, which is slow if chunks are larger than a piece or of unknown sizes.
  PointCloud read_in_sequence() {
    // A wrong chunk size shows only at a chunk's end, when pieces would have been handed over.
    if (laz_.has_table && laz_.chunk_points != usual_chunk_points)
      check_laz(laz_, header_, pieces_);
    const std::int64_t rows = round_up(pieces_->rows(header_.record_bytes), laz_batch_points);
    Unpacker unpacker(header_, std::min(rows, header_.points - handed_over_));
    decompress(handed_over_, header_.points, [&](std::int64_t first, std::string_view records) {
      if (first == handed_over_ + rows) {
        pieces_->hand_over(unpacker.cloud(), static_cast<double>(first) / header_.points);
        handed_over_ = first;
        unpacker = Unpacker(header_, std::min(rows, header_.points - first));
      }
      unpacker(first - handed_over_, records);
    });
    return unpacker.cloud();
  }

  std::string_view bytes_;
  LasFile& file_;
  const LasHeader& header_;
  Pieces* pieces_;
  LazStream laz_;
  std::optional<CopcIndex> index_;
  std::atomic<std::uint64_t> digest_ = 0;
  std::int64_t handed_over_ = 0;
};

}  // namespace

PointCloud parse_las(std::string_view bytes, const ReadOptions& /*options*/, Pieces* pieces) {
  LasFile file = parse_las_file(bytes, pieces);
  join_extra_bytes_records(file);
  LasHeader& header = file.header;
  std::optional<LazReader> laz;
  if (header.is_compressed) laz.emplace(bytes, file, pieces);
  PointCloud cloud = laz ? laz->read() : read_plain_points(file, pieces);

  CloudMetadata& metadata = cloud.metadata();
  metadata.warnings.insert(metadata.warnings.begin(), file.warnings.begin(), file.warnings.end());
  // These describe where compressed bytes lie, so they would be wrong in any other file.
  std::erase_if(header.records, std::mem_fn(&LasRecord::is_laszip));
  const bool claims_copc = std::erase_if(header.records, std::mem_fn(&LasRecord::is_copc)) > 0;
  const bool is_copc = laz && laz->copc_index();
  if (is_copc) {
    header.records.push_back(laz->copc_index()->to_record());
  } else if (claims_copc) {
    note_unread(cloud, "COPC index, which does not match the points");
  }
  metadata.format = join_text(is_copc                ? "COPC"
                              : header.is_compressed ? "LAZ"
                                                     : "LAS",
                              " 1.", header.minor_version, ", point format ", header.point_format);
  metadata.details =
      std::make_shared<SourceDetails>(SourceDetails{header.points, std::move(header), {}, {}});
  return cloud;
}

}  // namespace pumice::detail
