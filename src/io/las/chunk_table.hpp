#pragma once

// Chunks are compressed apart, and LASzip's interface lists only those of a single writer.

#include <cstdint>
#include <span>
#include <string>

namespace pumice::detail {

struct LazChunk {
  std::int32_t points = 0;
  std::int32_t bytes = 0;
};

/// The table that follows the chunks in a LAZ file. It lists their points only if those vary.
std::string laz_chunk_table(std::span<const LazChunk> chunks, bool points_vary);

}  // namespace pumice::detail
