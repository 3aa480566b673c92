#pragma once

// Reading and writing a cloud a run of points at a time.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string_view>

#include <pumice/io/point_cloud.hpp>

#include "core/fail.hpp"
#include "io/mapped_file.hpp"

namespace pumice::detail {

/// A parser that is given this hands over each piece of the cloud but the last, which it returns,
/// with the whole file's metadata.
class Pieces {
 public:
  /// `done` is the share of the file that has been read.
  using Sink = std::function<void(const PointCloud& piece, double done)>;

  /// A piece takes about `bytes` of the file. `spare` is the memory for what cannot be split.
  Pieces(const MappedFile& file, std::int64_t bytes, std::int64_t spare, Sink sink)
      : file_(file), bytes_(bytes), spare_(spare), sink_(std::move(sink)) {}

  std::int64_t bytes() const { return bytes_; }
  /// A piece costs time for each field, however few its rows. So one of wide rows is larger, which
  /// there is room for: the limit allows for narrow rows, which grow the most in memory.
  std::int64_t rows(std::int64_t row_bytes) const {
    const std::int64_t factor = std::clamp<std::int64_t>(row_bytes / 512, 1, 6);
    return factor * bytes_ / std::max<std::int64_t>(row_bytes, 1) + 1;
  }
  void hand_over(const PointCloud& piece, double done) {
    file_.release_pages();
    sink_(piece, done);
  }
  /// Call it while scanning the file without handing over pieces, to release the pages that were
  /// read. `rest` is still to come.
  void passed(std::string_view rest) {
    if (std::abs(rest_at_release_ - std::ssize(rest)) < bytes_) return;
    rest_at_release_ = std::ssize(rest);
    file_.release_pages();
  }
  /// Throws unless there is memory to hold `part` of the file whole.
  void require(double bytes, std::string_view part) const {
    if (bytes <= static_cast<double>(spare_)) return;
    fail(ErrorKind::out_of_memory, part, " must be held whole");
  }

 private:
  const MappedFile& file_;
  std::int64_t bytes_;
  std::int64_t spare_;
  Sink sink_;
  std::int64_t rest_at_release_ = 0;
};

/// Calls `read(first, count)` for each run of `rows` rows, or once for all if `pieces` is null.
/// Returns the last run's cloud. Runs start at multiples of `grain`, which must fit in a piece.
template <class Read>
PointCloud read_runs(Pieces* pieces, std::int64_t rows, std::int64_t row_bytes, const Read& read,
                     std::int64_t grain = 1) {
  std::int64_t first = 0;
  const std::int64_t count = pieces != nullptr ? pieces->rows(row_bytes) / grain * grain : rows;
  for (; rows - first > count; first += count) {
    pieces->hand_over(read(first, count), static_cast<double>(first + count) / rows);
  }
  return read(first, rows - first);
}

/// A cloud that can be iterated over any number of times. There is one piece at least, and each has
/// the same fields and the whole cloud's metadata.
struct PiecewiseCloud {
  std::int64_t points = 0;
  std::function<void(const std::function<void(const PointCloud& piece)>&)> for_each;
};

}  // namespace pumice::detail
