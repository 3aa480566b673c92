#pragma once

#include <mutex>
#include <span>
#include <vector>

#include <pumice/tensor.hpp>

#include "io/spill_file.hpp"

namespace pumice::detail {

/// Takes rows of scores in any order, and gives them back in the input's. Each chunk of rows has
/// a region of a temporary file, which is filled as they come and sorted when it is read.
class ScoreSpill {
 public:
  struct Row {
    std::int64_t number;
    const float* scores;
  };

  ScoreSpill(std::int64_t rows, std::int64_t channels, std::int64_t chunk_bytes,
             const std::filesystem::path& folder);

  /// Threads may call it at once. Ascending rows are fastest.
  void add(std::span<const Row> rows);
  /// float32 [count, channels], with NaN for a row that was not added.
  Tensor read(std::int64_t first, std::int64_t count);
  std::int64_t chunk_rows() const { return chunk_rows_; }

 private:
  void load_chunk(std::int64_t chunk);

  std::int64_t channels_;
  std::int64_t record_bytes_;
  std::int64_t chunk_rows_;
  /// The records that a thread moves at once.
  std::int64_t batch_rows_;
  /// Guards `file_` and `filled_` while rows are added.
  std::mutex mutex_;
  SpillFile file_;
  /// The number of records in each chunk's region.
  std::vector<std::int32_t> filled_;
  std::vector<float> loaded_;
  std::int64_t loaded_chunk_ = -1;
};

}  // namespace pumice::detail
