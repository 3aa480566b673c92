#include "io/cloud_stream.hpp"

#include <fstream>
#include <map>

#include <pumice/views.hpp>

#include "io/file.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/spill_file.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

namespace fs = std::filesystem;

/// A pipe can be read only once, so it is copied to the disk.
std::unique_ptr<MappedFile> map_input(const fs::path& path, const fs::path& spill_folder) {
  std::error_code ignored;
  if (!fs::is_other(path, ignored)) return std::make_unique<MappedFile>(path);
  if (!fs::is_fifo(path, ignored)) fail_to_read(path, "it is a device, not a file");
  std::ifstream pipe(path, std::ios::binary);
  SpillFile copy(spill_folder);
  std::string buffer(1 << 16, '\0');
  while (pipe.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    copy.append({buffer.data(), static_cast<std::size_t>(pipe.gcount())});
  }
  if (!pipe.eof()) fail_to_read(path, system_reason());
  return std::make_unique<MappedFile>(copy.descriptor(), path);
}

std::int64_t point_bytes(const PointCloud& cloud) {
  std::int64_t bytes = 0;
  for (const Field& field : cloud.fields()) bytes += itemsize(field.values.dtype());
  return bytes;
}

/// A cloud with the same names and metadata, and `change(field)` for each field's values.
template <class Change>
PointCloud map_fields(const PointCloud& cloud, const Change& change) {
  PointCloud result;
  result.metadata() = cloud.metadata();
  for (const Field& field : cloud.fields()) result.add(field.name, change(field));
  return result;
}

PointCloud rows_of(const PointCloud& cloud, std::int64_t first, std::int64_t count) {
  return map_fields(
      cloud, [&](const Field& field) { return slice(field.values, 0, first, first + count); });
}

/// Such lists are kept for the whole cloud, and written among its fields.
bool has_vertex_lists(const PointCloud& cloud) {
  const SourceDetails* details = cloud.metadata().details.get();
  return details != nullptr && std::ranges::any_of(details->ply_elements, is_vertex);
}

/// Lets an error of the sink's pass `while_reading`, which would blame the file for it.
struct SinkFailure {
  std::exception_ptr error;
};

PointCloud gather(const PiecewiseCloud& cloud) {
  PointCloud whole;
  std::int64_t first = 0;
  cloud.for_each([&](const PointCloud& piece) {
    if (first == 0) {
      whole = map_fields(
          piece, [&](const Field& field) { return empty({cloud.points}, field.values.dtype()); });
    }
    for (std::size_t i = 0; i < piece.fields().size(); ++i) {
      const Tensor& values = whole.fields()[i].values;
      slice(values, 0, first, first + piece.size()).assign(piece.fields()[i].values);
    }
    first += piece.size();
  });
  return whole;
}

/// PLY has no 64-bit integers, and the type that stands in for one depends on all of its values.
class PlyStandIns {
 public:
  static bool is_needed(const Field& field) {
    return is_integer(field.values.dtype()) && itemsize(field.values.dtype()) == 8;
  }

  void note(const PointCloud& piece) {
    for (const Field& field : piece.fields()) {
      if (!is_needed(field)) continue;
      Changes& changes = changes_[field.name];
      for (std::size_t i = 0; i < candidates.size(); ++i) {
        const double change = largest_change(field.values, field.values.astype(candidates[i]));
        changes[i] = std::max(changes[i], change);
      }
    }
  }

  PointCloud apply(const PointCloud& piece, Losses& losses) const {
    return map_fields(piece, [&](const Field& field) {
      if (!is_needed(field)) return field.values;
      const Changes& changes = changes_.at(field.name);
      const auto exact = std::ranges::find(changes, 0) - changes.begin();
      if (exact < std::ssize(changes)) return field.values.astype(candidates[exact]);
      losses.push_back(ply_rounding_loss(field, changes.back()));
      return field.values.astype(DType::float64);
    });
  }

 private:
  static constexpr std::array candidates{DType::int32, DType::uint32, DType::float64};
  using Changes = std::array<double, candidates.size()>;
  std::map<std::string, Changes> changes_;
};

Losses write_ply_stream(OutputFile& file, const PiecewiseCloud& cloud, Encoding encoding) {
  Losses losses;
  PlyStandIns stand_ins;
  // The first pass writes, unless it has to find the stand-ins.
  for (bool is_noted = false, is_written = false; !is_written; is_noted = true) {
    std::int64_t first = 0;
    cloud.for_each([&](const PointCloud& piece) {
      is_written = is_noted || std::ranges::none_of(piece.fields(), PlyStandIns::is_needed);
      if (!is_written) return stand_ins.note(piece);
      const Portion portion{cloud.points, first == 0, first + piece.size() == cloud.points};
      Losses roundings;
      const PointCloud narrowed = stand_ins.apply(piece, roundings);
      losses = write_portion(file, narrowed, CloudFormat::ply, encoding, portion);
      losses.insert(losses.end(), roundings.begin(), roundings.end());
      first += piece.size();
    });
  }
  return losses;
}

}  // namespace

CloudStream::CloudStream(fs::path path, ReadOptions options, StreamLimits limits)
    : path_(std::move(path)),
      options_(std::move(options)),
      limits_(std::move(limits)),
      file_(map_input(path_, limits_.spill_folder)) {}

void CloudStream::for_each(const Pieces::Sink& sink) {
  std::int64_t points = 0;
  double before = 0;
  // What a parser could not split is passed on in runs all the same.
  const auto pass_on = [&](const PointCloud& piece, double done) {
    const std::int64_t most =
        has_vertex_lists(piece) ? piece.size() : 4 * limits_.piece_bytes / point_bytes(piece) + 1;
    std::int64_t first = 0;
    do {
      PointCloud run = rows_of(piece, first, std::min(most, piece.size() - first));
      if (metadata_) run.metadata() = *metadata_;
      first += run.size();
      const double share = first < piece.size() ? static_cast<double>(first) / piece.size() : 1;
      try {
        sink(run, before + share * (done - before));
      } catch (...) {
        throw SinkFailure{std::current_exception()};
      }
    } while (first < piece.size());
    points += piece.size();
    before = done;
  };
  Pieces pieces(*file_, limits_.piece_bytes, limits_.spare_bytes,
                [&](const PointCloud& piece, double done) {
                  check_positions(piece);
                  pass_on(piece, done);
                });
  try {
    const PointCloud last = parse_cloud_file(path_, file_->view(), options_, &pieces);
    file_->release_pages();
    if (!metadata_) metadata_ = last.metadata();
    if (points == 0 || last.size() > 0) pass_on(last, 1);
  } catch (const SinkFailure& failure) {
    std::rethrow_exception(failure.error);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory) throw;
    fail(ErrorKind::out_of_memory, "cannot read ", quoted_path(path_),
         " within the memory limit: ", error.what(),
         "; raise the limit, or save the points as LAS, LAZ, or plain PLY, PCD or .npy");
  }
  points_ = points;
}

void check_stream_output(const OutputFile& file, const PointCloud& piece, std::int64_t points,
                         Encoding encoding, const StreamLimits& limits) {
  // The writer holds the points once more, packed, and then compressed.
  constexpr int copies = 4;
  if (encoding == Encoding::compressed &&
      points * point_bytes(piece) * copies > limits.spare_bytes) {
    fail(ErrorKind::out_of_memory, "cannot write ", quoted_path(file.path()),
         " within the memory limit: compressed PCD must be held whole; raise the limit, or "
         "choose another encoding");
  }
}

Losses write_cloud_stream(OutputFile& file, const PiecewiseCloud& cloud, CloudFormat format,
                          Encoding encoding) {
  if (encoding == Encoding::compressed) return write_cloud(file, gather(cloud), format, encoding);
  if (format == CloudFormat::ply) return write_ply_stream(file, cloud, encoding);
  Losses losses;
  if (format == CloudFormat::las || format == CloudFormat::laz) {
    write_las_stream(file, cloud, format, losses);
    return losses;
  }
  std::int64_t first = 0;
  cloud.for_each([&](const PointCloud& piece) {
    const Portion portion{cloud.points, first == 0, first + piece.size() == cloud.points};
    losses = write_portion(file, piece, format, encoding, portion);
    first += piece.size();
  });
  return losses;
}

}  // namespace pumice::detail
