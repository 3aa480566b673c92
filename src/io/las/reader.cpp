#include <algorithm>
#include <exception>

#include "core/integer_math.hpp"
#include "core/threads.hpp"
#include "io/format_table.hpp"
#include "io/las/layout.hpp"
#include "io/las/laz.hpp"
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
    int bit = 0;
    for (const LasDimension& dimension : dimensions) {
      const Tensor values = empty({points}, dimension.scaling ? DType::float64 : dimension.dtype);
      cloud_.add(dimension.name, values);
      targets_.push_back({dimension, bit, static_cast<char*>(values.data())});
      bit += dimension.bits > 0 ? dimension.bits : 8 * itemsize(dimension.dtype);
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
          target[i] = stored * scaling.scale + scaling.offset;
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

/// Calls `read(begin, end)` on each thread, for ranges that start at multiples of `grain`.
template <class Read>
void read_in_parallel(std::int64_t points, std::int64_t grain, const Read& read) {
  constexpr std::int64_t least_share = 1 << 14;
  const std::int64_t tasks = std::clamp<std::int64_t>(points / least_share, 1, num_threads());
  const auto start = [&](std::int64_t task) {
    return task == tasks ? points
                         : std::min(points, (points / tasks * task + grain / 2) / grain * grain);
  };
  std::vector<std::exception_ptr> failures(tasks);
  for_each_task(std::ssize(failures), num_threads(), [&](std::int64_t task, int /*slot*/) {
    try {
      if (start(task) < start(task + 1)) read(start(task), start(task + 1));
    } catch (...) {
      failures[task] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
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
  if (header.points > held) {
    fail(ErrorKind::file, "it is truncated: the header declares ", header.points,
         " points, but the file holds ", held);
  }
  PointCloud cloud = read_runs(pieces, header.points, size, [&](auto start, auto count) {
    const std::string_view records = file.point_data.substr(start * size);
    const Unpacker unpacker(header, count);
    read_in_parallel(count, batch, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t first = begin; first < end; first += batch) {
        unpacker(first, records.substr(first * size, std::min(batch, end - first) * size));
      }
    });
    return unpacker.cloud();
  });
  if (held > header.points) {
    note_unread(cloud, join_text("last ", (held - header.points) * size,
                                 " bytes, after the declared points"));
  }
  return cloud;
}

/// Reads without seeking, which is slow if chunks are larger than a piece or of unknown sizes.
PointCloud read_in_sequence(const LazStream& laz, const LasHeader& header, Pieces& pieces) {
  const std::int64_t rows = round_up(pieces.rows(header.record_bytes), laz_batch_points);
  Unpacker unpacker(header, std::min(rows, header.points));
  decompress_laz(laz, header, 0, header.points, [&](std::int64_t first, std::string_view records) {
    if (first > 0 && first % rows == 0) {
      pieces.hand_over(unpacker.cloud(), static_cast<double>(first) / header.points);
      unpacker = Unpacker(header, std::min(rows, header.points - first));
    }
    unpacker(first % rows, records);
  });
  return unpacker.cloud();
}

PointCloud read_compressed_points(const LazStream& laz, const LasHeader& header, Pieces* pieces) {
  // `start` is a multiple of the points in a chunk.
  const auto read_chunks = [&](std::int64_t start, std::int64_t count) {
    const Unpacker unpacker(header, count);
    read_in_parallel(count, laz.chunk_points, [&](std::int64_t begin, std::int64_t end) {
      decompress_laz(laz, header, start + begin, start + end,
                     [&](std::int64_t first, auto records) { unpacker(first - start, records); });
    });
    return unpacker.cloud();
  };
  const std::int64_t rows = pieces != nullptr ? pieces->rows(header.record_bytes) : header.points;
  PointCloud cloud;
  if (rows >= header.points) {
    cloud = read_chunks(0, header.points);
  } else if (laz.chunk_points == 1 || laz.chunk_points > rows) {
    cloud = read_in_sequence(laz, header, *pieces);
  } else {
    cloud = read_runs(pieces, header.points, header.record_bytes, read_chunks, laz.chunk_points);
  }
  if (laz.holds_more) {
    note_unread(cloud, join_text("further points, after the declared ", header.points));
  }
  return cloud;
}

}  // namespace

PointCloud parse_las(std::string_view bytes, const ReadOptions& /*options*/, Pieces* pieces) {
  LasFile file = parse_las_file(bytes, pieces);
  LasHeader& header = file.header;
  PointCloud cloud =
      header.is_compressed
          ? read_compressed_points(make_laz_stream(bytes, file, pieces), header, pieces)
          : read_plain_points(file, pieces);

  CloudMetadata& metadata = cloud.metadata();
  // These describe where compressed bytes lie, so they would be wrong in any other file.
  std::erase_if(header.records, [](const LasRecord& record) { return record.is_laszip(); });
  const bool is_copc =
      std::erase_if(header.records, [](const LasRecord& r) { return r.user() == "copc"; }) > 0;
  if (is_copc) metadata.omitted.emplace_back("COPC index");
  metadata.format = join_text(is_copc                ? "COPC"
                              : header.is_compressed ? "LAZ"
                                                     : "LAS",
                              " 1.", header.minor_version, ", point format ", header.point_format);
  read_coordinate_system(header, metadata);
  metadata.details =
      std::make_shared<SourceDetails>(SourceDetails{header.points, std::move(header), {}, {}});
  return cloud;
}

}  // namespace pumice::detail
