#pragma once

// Turns LAS point records into LAZ and back, through LASzip.

#include <functional>

#include "io/laz_stream.hpp"

namespace pumice::detail {

/// Takes the number of the first point in a run of records, and the records.
using RecordSink = std::function<void(std::int64_t first, std::string_view records)>;

/// Passes the points from `begin` up to `end` to `sink`, a few at a time.
void decompress_laz(const LazStream& laz, const LasHeader& header, std::int64_t begin,
                    std::int64_t end, const RecordSink& sink);

/// A whole LAZ file, but for its extended records. `columns` pack into the point records.
std::string compress_laz(LasHeader header, const LasSummary& summary,
                         const std::vector<Tensor>& columns);

}  // namespace pumice::detail
