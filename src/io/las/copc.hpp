#pragma once

// COPC is LAZ in which each chunk holds the points of one node of an octree. Pumice keeps the order
// of the points, so it can keep an input's octree but cannot make one.

#include <atomic>
#include <filesystem>
#include <optional>

#include "io/las/chunk_table.hpp"
#include "io/las/laz.hpp"
#include "io/las/records.hpp"

namespace pumice::detail {

/// An entry of the hierarchy, as it lies in a file.
struct CopcNode {
  /// The level, then x, y and z.
  std::array<std::int32_t, 4> key;
  std::uint64_t offset;
  std::int32_t bytes;
  /// -1 if the entry stands for a further page of entries.
  std::int32_t points;
};

struct CopcIndex {
  /// The payload of the record that gives the octree's cube.
  std::string info;
  /// In the order of their points.
  std::vector<CopcNode> nodes;
  /// The sum of `position_digest` over the points that the nodes describe.
  std::uint64_t digest = 0;

  /// The form in which a cloud's header carries it. No file holds this record.
  LasRecord to_record() const;
};

/// Changes if a point is moved or takes another row.
std::uint64_t position_digest(const LasHeader& header, std::int64_t first_row,
                              std::string_view records);

/// Nothing unless the file has an index that agrees with its chunks. The digest is left at 0.
std::optional<CopcIndex> read_copc_index(std::string_view bytes, const LasHeader& header,
                                         const LazStream& laz);

/// The index that a file of this name needs, or nothing unless the name ends in ".copc.laz".
/// Throws if the cloud, of `points` points in all, has no index to give.
std::optional<CopcIndex> copc_index_for(const std::filesystem::path& path,
                                        const CloudMetadata& metadata, std::int64_t points);

/// Throws as that does, so that a long run can fail before it starts.
inline void check_copc_name(const std::filesystem::path& path, const CloudMetadata& metadata,
                            std::int64_t points) {
  copc_index_for(path, metadata, points);
}

/// Makes LAZ output into COPC, given that the points of each node are compressed into a chunk.
class CopcWriter {
 public:
  /// Puts COPC's records, and LASzip's, first in `header`.
  CopcWriter(CopcIndex index, LasHeader& header);

  /// The points that each chunk must have.
  std::vector<std::int32_t> chunk_points() const;
  /// Takes each record once. Threads may share it.
  void inspect(const LasHeader& header, std::int64_t first_row, std::string_view records);
  /// Completes COPC's records, for chunks that start at byte `start` and a table that ends at byte
  /// `end`. Throws unless the points were those of the index.
  void finish(LasRecords& total, std::span<const LazChunk> chunks, std::uint64_t start,
              std::uint64_t end, const std::filesystem::path& path);

 private:
  CopcIndex index_;
  std::atomic<std::uint64_t> digest_ = 0;
};

}  // namespace pumice::detail
