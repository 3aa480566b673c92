#include <algorithm>

#include "io/file.hpp"
#include "io/format_table.hpp"
#include "io/las/copc.hpp"
#include "io/las/laz_writer.hpp"
#include "io/las/records.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/spill_file.hpp"

namespace pumice::detail {
namespace {

/// Writes what follows the points, and reports what writing them changed.
void finish_file(const LasRecords& records, CloudOutput& output) {
  output.file.write(las_back(records.header));
  WriteWarnings& warnings = output.warnings;
  if (records.points_without_position > 0) {
    warnings.push_back(
        join_text("marked ", records.points_without_position,
                  " point(s) as withheld and put stand-ins for their coordinates that "
                  "are not finite, which LAS cannot hold"));
  }
  warnings.insert(warnings.end(), records.warnings.begin(), records.warnings.end());
}

/// Keeps bytes for later, in memory or else on disk.
class HeldBytes {
 public:
  explicit HeldBytes(const std::optional<std::filesystem::path>& spill_folder) {
    if (spill_folder) spill_.emplace(*spill_folder);
  }

  std::int64_t size() const { return size_; }

  /// `bytes` is a string, which may be moved from, or a view.
  template <class Bytes>
  void append(Bytes&& bytes) {
    size_ += std::ssize(bytes);
    if (spill_) return spill_->append(bytes);
    parts_.emplace_back(std::forward<Bytes>(bytes));
  }

  void write_to(OutputFile& file) const {
    for (const std::string& part : parts_) file.write(part);
    std::string bytes;
    for (std::int64_t at = 0; spill_ && at < size_; at += write_chunk_bytes) {
      bytes.resize(std::min(write_chunk_bytes, size_ - at));
      spill_->read(at, std::ssize(bytes), bytes.data());
      file.write(bytes);
    }
  }

 private:
  std::optional<SpillFile> spill_;
  std::vector<std::string> parts_;
  std::int64_t size_ = 0;
};

/// Keeps the points until the header, which precedes them, is known.
class Draft {
 public:
  /// Without a folder, the points are kept in memory.
  Draft(const LasHeader& header, const std::optional<CopcIndex>& index,
        const std::optional<std::filesystem::path>& spill_folder)
      : total_{header}, points_(spill_folder) {
    total_.header.points = 0;
    const auto keep = [this](std::string bytes) { points_.append(std::move(bytes)); };
    if (index) {
      copc_.emplace(*index, total_.header);
      laz_.emplace(header, copc_->chunk_points(), keep);
    } else if (header.is_compressed) {
      total_.header.records.push_back(laszip_record(header, usual_chunk_points));
      laz_.emplace(header, std::nullopt, keep);
    }
  }

  void add(const LasRecords& records) {
    if (laz_) {
      laz_->write(records.columns, [&](std::int64_t first, std::string_view packed) {
        if (copc_) copc_->inspect(total_.header, first, packed);
      });
    } else {
      pack_in_chunks(records.columns, [&](std::string_view packed) { points_.append(packed); });
    }
    LasSummary& summary = total_.summary;
    const LasSummary& more = records.summary;
    if (total_.header.points == 0) {
      summary = more;
    } else {
      for (int axis = 0; axis < 3; ++axis) {
        summary.low[axis] = std::min(summary.low[axis], more.low[axis]);
        summary.high[axis] = std::max(summary.high[axis], more.high[axis]);
      }
      summary.first_time = std::min(summary.first_time, more.first_time);
      summary.last_time = std::max(summary.last_time, more.last_time);
      std::ranges::transform(summary.points_by_return, more.points_by_return,
                             summary.points_by_return.begin(), std::plus());
    }
    total_.header.points += records.header.points;
    total_.points_without_position += records.points_without_position;
    total_.warnings = records.warnings;
  }

  void finish(CloudOutput& output) {
    const std::string table_position = laz_ ? finish_chunks(output.file) : "";
    output.file.write(
        las_front(total_.header, total_.summary, table_position.size() + points_.size()) +
        table_position);
    points_.write_to(output.file);
    finish_file(total_, output);
  }

 private:
  /// Puts the chunk table after the chunks, and returns its position, which goes before them.
  std::string finish_chunks(const OutputFile& file) {
    std::string position(8, '\0');
    const std::uint64_t start = las_front(total_.header, {}, 0).size() + position.size();
    const std::string table = laz_->finish();
    store<std::uint64_t>(position, 0, start + points_.size());
    points_.append(table);
    if (copc_) copc_->finish(total_, laz_->chunks(), start, start + points_.size(), file.path());
    return position;
  }

  /// The sum of the pieces so far, without their columns.
  LasRecords total_;
  HeldBytes points_;
  std::optional<LazWriter> laz_;
  std::optional<CopcWriter> copc_;
};

/// The COPC index that the output needs. If it needs none, this reports one that is left out.
std::optional<CopcIndex> choose_index(const PointCloud& piece, CloudOutput& output) {
  auto index = copc_index_for(output.file.path(), piece.metadata(), output.total_points);
  const SourceDetails* details = piece.metadata().details.get();
  if (!index && details != nullptr && details->las &&
      std::ranges::any_of(details->las->records, &LasRecord::is_copc)) {
    output.warnings.emplace_back(
        "left out the input's COPC index, which only a name that ends in .copc.laz keeps");
  }
  return index;
}

}  // namespace

void write_las(const PointCloud& cloud, CloudOutput& output) {
  OutputFile& file = output.file;
  const std::optional<CopcIndex> index = choose_index(cloud, output);
  LasChoices choices;
  const LasRecords records = make_las_records(cloud, output.codec.is_compressed, choices);
  const LasHeader& header = records.header;
  if (index || header.is_compressed) {
    Draft draft(header, index, std::nullopt);
    draft.add(records);
    return draft.finish(output);
  }
  file.write(las_front(header, records.summary, header.points * header.record_bytes));
  write_records(file, records.columns);
  finish_file(records, output);
}

void write_las_stream(const PiecewiseCloud& cloud, CloudOutput& output) {
  LasChoices choices;
  std::optional<Draft> draft;
  // Writing starts again if a piece changes a choice, such as a scale. With LAS input, none does.
  while (!draft) {
    std::optional<std::int64_t> revision;
    for (AxisCoder& axis : choices.axes) axis.restart();
    cloud.for_each([&](const PointCloud& piece) {
      const LasRecords records = make_las_records(piece, output.codec.is_compressed, choices);
      if (!revision) {
        revision = choices.revision();
        output.warnings = metadata_warnings(piece, cloud.points, output.codec);
        draft.emplace(records.header, choose_index(piece, output),
                      spill_folder_for(output.file.path()));
      }
      if (choices.revision() != revision) draft.reset();
      if (draft) draft->add(records);
    });
  }
  draft->finish(output);
}

}  // namespace pumice::detail
