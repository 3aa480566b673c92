#include "io/las/laz_writer.hpp"

#include <utility>

#include <pumice/interrupt.hpp>

#include "core/fail.hpp"
#include "io/parallel.hpp"
#include "io/records.hpp"

namespace pumice::detail {

/// The rows of a piece that lie in one chunk.
struct LazWriter::Part {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  bool ends_chunk = false;
  /// Set while the chunk is open.
  std::unique_ptr<LazEncoder> encoder{};
  std::string bytes{};
};

LazWriter::LazWriter(const LasHeader& header, std::optional<std::vector<std::int32_t>> chunk_points,
                     ByteSink sink)
    : point_format_(header.point_format),
      record_bytes_(header.record_bytes),
      chunk_points_(std::move(chunk_points)),
      sink_(std::move(sink)) {}

void LazWriter::write(const std::vector<Tensor>& columns, const RecordSink& inspect) {
  const std::int64_t rows = columns[0].size();
  std::vector<Part> parts = divide(rows);
  // An encoder takes megabytes, so a small piece, which means a tight limit, gets few at once.
  const std::int64_t threads =
      std::clamp<std::int64_t>(ceil_div(rows, std::int64_t{usual_chunk_points}), 1, num_threads());
  run_fallible_tasks(std::ssize(parts), static_cast<int>(threads),
                     [&](std::int64_t task) { compress(parts[task], columns, inspect); });
  for (Part& part : parts) pass_on(part);
  rows_ += rows;
}

std::string LazWriter::finish() {
  if (open_encoder_) {
    Part last{.ends_chunk = true, .encoder = std::move(open_encoder_)};
    compress(last, {}, {});
    pass_on(last);
  }
  return laz_chunk_table(chunks_, /*points_vary=*/chunk_points_.has_value());
}

std::vector<LazWriter::Part> LazWriter::divide(std::int64_t rows) {
  std::vector<Part> parts;
  for (std::int64_t begin = 0; begin < rows; begin = parts.back().end) {
    const std::int64_t size = chunk_points_ ? chunk_points_->at(chunks_.size() + parts.size())
                                            : std::int64_t{usual_chunk_points};
    const std::int64_t end = begin + size - (begin == 0 ? open_points_ : 0);
    parts.push_back({begin, std::min(end, rows), end <= rows, std::move(open_encoder_)});
  }
  return parts;
}

void LazWriter::compress(Part& part, const std::vector<Tensor>& columns,
                         const RecordSink& inspect) const {
  // A batch is small enough to share the cache with the encoder's models.
  const std::int64_t batch = (1 << 15) / record_bytes_ + 1;
  if (!part.encoder) part.encoder = make_laz_encoder(point_format_, record_bytes_);
  std::string records;
  for (std::int64_t first = part.begin; first < part.end; first += batch) {
    check_interrupt();
    pack_records(columns, first, std::min(batch, part.end - first), records);
    inspect(rows_ + first, records);
    part.encoder->write(records);
  }
  if (part.ends_chunk) part.encoder->finish();
  part.bytes = part.encoder->take_bytes();
  if (part.ends_chunk) part.encoder.reset();
}

void LazWriter::pass_on(Part& part) {
  open_points_ += part.end - part.begin;
  open_bytes_ += std::ssize(part.bytes);
  if (open_bytes_ > INT32_MAX) fail(ErrorKind::file, "a chunk of LAZ holds 2 GiB at most");
  sink_(std::move(part.bytes));
  open_encoder_ = std::move(part.encoder);
  if (!part.ends_chunk) return;
  chunks_.push_back({static_cast<std::int32_t>(std::exchange(open_points_, 0)),
                     static_cast<std::int32_t>(std::exchange(open_bytes_, 0))});
}

}  // namespace pumice::detail
