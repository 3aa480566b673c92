#pragma once

// Turns LAS point records into LAZ and back, through LASzip.

#include <functional>
#include <memory>
#include <ostream>

#include "io/las/laz_stream.hpp"

namespace pumice::detail {

inline constexpr std::int64_t laz_batch_points = 2048;

/// Takes the number of the first point in a run of records, and the records.
using RecordSink = std::function<void(std::int64_t first, std::string_view records)>;

/// Passes the points from `begin` up to `end` to `sink`, `laz_batch_points` at a time.
void decompress_laz(const LazStream& laz, const LasHeader& header, std::int64_t begin,
                    std::int64_t end, const RecordSink& sink);

/// Writes compressed points, with positions that count from the stream's start.
class LazWriter {
 public:
  /// Adds LASzip's record to `header`, and leaves room in `stream` for what precedes the points.
  LazWriter(LasHeader& header, std::ostream& stream);
  ~LazWriter();
  LazWriter(const LazWriter&) = delete;
  LazWriter& operator=(const LazWriter&) = delete;

  void write(std::string_view records);
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pumice::detail
