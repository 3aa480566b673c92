#include "io/cloud_stream.hpp"

#include <fstream>

#include <pumice/views.hpp>

#include "io/fields.hpp"
#include "io/file.hpp"
#include "io/scale_check.hpp"
#include "io/source_details.hpp"
#include "io/spill_file.hpp"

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
  return std::make_unique<MappedFile>(path, copy.descriptor());
}

std::int64_t point_bytes(const PointCloud& cloud) {
  std::int64_t bytes = 0;
  for (const Field& field : cloud.fields()) bytes += itemsize(field.values.dtype());
  return bytes;
}

/// A PLY vertex's lists are kept for the whole cloud, which therefore cannot be split.
bool has_vertex_lists(const PointCloud& cloud) {
  const SourceDetails* details = cloud.metadata().details.get();
  return details != nullptr && std::ranges::any_of(details->ply_elements, is_vertex);
}

/// Carries an error from the sink past `while_reading`, which would blame the file for it.
struct SinkFailure {
  std::exception_ptr error;
};

bool is_written_whole(const Codec& codec, Encoding encoding) {
  return codec.write_stream == nullptr || encoding == Encoding::compressed;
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
  // A piece that the reader could not split is split here.
  const auto pass_on = [&](const PointCloud& piece, double done) {
    const std::int64_t most =
        has_vertex_lists(piece) ? piece.size() : most_points_in_piece(piece, limits_.piece_bytes);
    std::int64_t first = 0;
    do {
      const std::int64_t end = std::min(first + most, piece.size());
      PointCloud run =
          map_fields(piece, [&](const Field& f) { return slice(f.values, 0, first, end); });
      if (metadata_) run.metadata() = *metadata_;
      first = end;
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
    const PointCloud last = file_->read(
        [&](std::string_view bytes) { return parse_cloud_file(path_, bytes, options_, &pieces); });
    file_->release_pages();
    if (!metadata_) metadata_ = last.metadata();
    if (points == 0 || last.size() > 0) pass_on(last, 1);
  } catch (const SinkFailure& failure) {
    std::rethrow_exception(failure.error);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory) throw;
    fail(ErrorKind::out_of_memory, "cannot read ", quoted_path(path_),
         " within the memory limit: ", error.what(),
         "; raise the limit, or save only the points, such as in a LAZ or PLY file");
  }
  points_ = points;
}

std::int64_t most_points_in_piece(const PointCloud& piece, std::int64_t piece_bytes) {
  return 4 * piece_bytes / point_bytes(piece) + 1;
}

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

void check_stream_output(const OutputFile& file, const PointCloud& piece, std::int64_t points,
                         CloudFormat format, Encoding encoding, const StreamLimits& limits) {
  // Besides the gathered cloud, a writer may hold it packed, and then compressed.
  constexpr int copies = 4;
  if (is_written_whole(codec_of(format), encoding) &&
      points * point_bytes(piece) * copies > limits.spare_bytes) {
    fail(ErrorKind::out_of_memory, "cannot write ", quoted_path(file.path()),
         " within the memory limit: ", encoding == Encoding::compressed ? "compressed " : "",
         codec_of(format).name,
         " must be held whole; raise the limit, or choose another encoding or format");
  }
}

WriteWarnings write_cloud_stream(OutputFile& file, const PiecewiseCloud& cloud, CloudFormat format,
                                 Encoding encoding) {
  const Codec& codec = codec_of(format);
  if (is_written_whole(codec, encoding)) return write_cloud(file, gather(cloud), format, encoding);
  CloudOutput output{file, codec, encoding, cloud.points};
  ScaleCheck scales(codec);
  const auto for_each = [&](const auto& sink) {
    cloud.for_each([&](const PointCloud& piece) {
      scales.add(piece);
      sink(piece);
    });
  };
  PiecewiseCloud checked = cloud;
  checked.for_each = for_each;
  codec.write_stream(checked, output);
  scales.add_warnings(output.warnings);
  return output.warnings;
}

}  // namespace pumice::detail
