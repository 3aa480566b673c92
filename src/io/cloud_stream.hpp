#pragma once

// Cloud files of any size, in bounded memory.

#include <memory>
#include <optional>

#include "io/codecs.hpp"
#include "io/mapped_file.hpp"

namespace pumice::detail {

/// What reading or writing may take besides its tensors.
struct StreamLimits {
  /// About how much of a file makes one piece.
  std::int64_t piece_bytes = 0;
  /// For the parts of a file that cannot be split.
  std::int64_t spare_bytes = 0;
  std::filesystem::path spill_folder;
};

/// Reads a file piece by piece, as often as needed. The pieces make up what `read_cloud` gives.
class CloudStream {
 public:
  CloudStream(std::filesystem::path path, ReadOptions options, StreamLimits limits);

  /// There is one piece at least. In the first pass, each has the units, but only the last is
  /// sure to have the rest of the metadata.
  void for_each(const Pieces::Sink& sink);

  /// After the first pass.
  std::int64_t points() const { return points_; }
  const CloudMetadata& metadata() const { return *metadata_; }

 private:
  std::filesystem::path path_;
  ReadOptions options_;
  StreamLimits limits_;
  std::unique_ptr<MappedFile> file_;
  std::int64_t points_ = 0;
  std::optional<CloudMetadata> metadata_;
};

/// A stream splits a piece that has these fields and more points than this.
std::int64_t most_points_in_piece(const PointCloud& piece, std::int64_t piece_bytes);

/// Joins the pieces.
PointCloud gather(const PiecewiseCloud& cloud);

/// Throws if a cloud of `points` points like `piece` cannot be written within the limits.
void check_stream_output(const OutputFile& file, const PointCloud& piece, std::int64_t points,
                         CloudFormat format, Encoding encoding, const StreamLimits& limits);

/// Writes what `write_cloud` would.
WriteWarnings write_cloud_stream(OutputFile& file, const PiecewiseCloud& cloud, CloudFormat format,
                                 Encoding encoding);

}  // namespace pumice::detail
