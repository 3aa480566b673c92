#pragma once

// Turns LAS point records into LAZ and back, through LASzip.

#include <functional>
#include <optional>

#include "io/las_header.hpp"

namespace pumice::detail {

/// Checks that the file can hold the points that it claims. Returns how many are in each chunk,
/// which can be decompressed apart from the others: 1 if that varies.
std::int64_t check_laz(std::string_view bytes, const LasFile& file);

/// The library lazrs gives older wave packets a version that does not exist, which LASzip refuses.
/// Returns a corrected copy of such a file, and nothing for any other. Call `check_laz` first.
std::optional<std::string> correct_wave_packet_version(std::string_view bytes,
                                                       const LasHeader& header);

/// Takes the number of the first point in a run of records, and the records.
using RecordSink = std::function<void(std::int64_t first, std::string_view records)>;

/// Passes the points from `begin` up to `end` to `sink`, a few at a time.
void decompress_laz(std::string_view bytes, const LasHeader& header, std::int64_t begin,
                    std::int64_t end, const RecordSink& sink);

/// A whole LAZ file, but for its extended records. `columns` pack into the point records.
std::string compress_laz(LasHeader header, const LasSummary& summary,
                         const std::vector<Tensor>& columns);

}  // namespace pumice::detail
