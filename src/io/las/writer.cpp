#include <algorithm>
#include <sstream>

#include "io/file.hpp"
#include "io/format_table.hpp"
#include "io/las/copc.hpp"
#include "io/las/laz.hpp"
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

/// Lets an ostream write to a spill file. LASzip would lose an exception, so `finish` throws it.
class SpillBuffer : public std::streambuf {
 public:
  explicit SpillBuffer(SpillFile& file) : file_(file), buffer_(write_chunk_bytes, '\0') { drain(); }

  void finish() {
    drain();
    if (failure_) std::rethrow_exception(failure_);
  }

 protected:
  int_type overflow(int_type byte) override {
    drain();
    return byte == traits_type::eof() ? 0 : sputc(traits_type::to_char_type(byte));
  }
  pos_type seekoff(off_type offset, std::ios_base::seekdir from, std::ios_base::openmode) override {
    drain();
    if (from != std::ios_base::cur) start_ = from == std::ios_base::end ? file_.size() : 0;
    return start_ += offset;
  }
  pos_type seekpos(pos_type position, std::ios_base::openmode mode) override {
    return seekoff(position, std::ios_base::beg, mode);
  }

 private:
  void drain() {
    try {
      file_.write(start_, {pbase(), pptr()});
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
    start_ += pptr() - pbase();
    setp(buffer_.data(), buffer_.data() + buffer_.size());
  }

  SpillFile& file_;
  std::string buffer_;
  std::int64_t start_ = 0;
  std::exception_ptr failure_;
};

/// Keeps the points on disk until the header, which precedes them, is known.
class Draft {
 public:
  Draft(const LasHeader& header, const std::optional<CopcIndex>& index, const OutputFile& file)
      : total_{header}, spill_(spill_folder_for(file.path())) {
    total_.header.points = 0;
    if (index) {
      copc_.emplace(*index, total_.header, stream_);
    } else if (header.is_compressed) {
      laz_ = make_laz_writer(total_.header, stream_);
    }
  }

  void add(const LasRecords& records) {
    pack_in_chunks(records.columns, [&](std::string_view packed) {
      if (copc_) return copc_->write(packed);
      if (laz_) return laz_->write(packed);
      spill_.append(packed);
    });
    buffer_.finish();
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
    if (copc_) copc_->finish(total_, output.file.path());
    if (laz_) laz_->finish();
    buffer_.finish();
    const std::int64_t start =
        total_.header.is_compressed ? std::ssize(las_front(total_.header, {}, 0)) : 0;
    output.file.write(las_front(total_.header, total_.summary, spill_.size() - start));
    std::string bytes;
    for (std::int64_t at = start; at < spill_.size(); at += write_chunk_bytes) {
      bytes.resize(std::min(write_chunk_bytes, spill_.size() - at));
      spill_.read(at, std::ssize(bytes), bytes.data());
      output.file.write(bytes);
    }
    finish_file(total_, output);
  }

 private:
  /// The sum of the pieces so far, without their columns.
  LasRecords total_;
  SpillFile spill_;
  SpillBuffer buffer_{spill_};
  std::ostream stream_{&buffer_};
  std::optional<LazWriter> laz_;
  std::optional<CopcWriter> copc_;
};

void write_compressed(OutputFile& file, LasRecords& records) {
  std::ostringstream stream;
  const LazWriter laz = make_laz_writer(records.header, stream);
  const std::size_t start = las_front(records.header, {}, 0).size();
  pack_in_chunks(records.columns, laz.write);
  laz.finish();
  if (!stream) fail(ErrorKind::out_of_memory, "no memory for the compressed points");
  const std::string_view points = stream.view().substr(start);
  file.write(las_front(records.header, records.summary, points.size()));
  file.write(points);
}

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
  LasRecords records = make_las_records(cloud, output.codec.is_compressed, choices);
  const LasHeader& header = records.header;
  if (index) {
    Draft draft(header, index, file);
    draft.add(records);
    return draft.finish(output);
  }
  if (output.codec.is_compressed) {
    write_compressed(file, records);
  } else {
    file.write(las_front(header, records.summary, header.points * header.record_bytes));
    write_records(file, records.columns);
  }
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
        draft.emplace(records.header, choose_index(piece, output), output.file);
      }
      if (choices.revision() != revision) draft.reset();
      if (draft) draft->add(records);
    });
  }
  draft->finish(output);
}

}  // namespace pumice::detail
