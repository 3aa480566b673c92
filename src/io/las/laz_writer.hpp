#pragma once

// The chunks of a LAZ file share no state, so threads compress them apart. Joined, they are the
// bytes that one LASzip writer would give.

#include <pumice/tensor.hpp>

#include "io/las/chunk_table.hpp"
#include "io/las/laz.hpp"

namespace pumice::detail {

/// Compresses points that arrive in pieces of any size. It holds one chunk between pieces.
class LazWriter {
 public:
  /// Takes the next compressed bytes, on the caller's thread.
  using ByteSink = std::function<void(std::string bytes)>;

  /// Chunks have the usual size unless `chunk_points` lists each.
  LazWriter(const LasHeader& header, std::optional<std::vector<std::int32_t>> chunk_points,
            ByteSink sink);

  /// `columns` pack into the records. `inspect` sees each record once, on any thread.
  void write(const std::vector<Tensor>& columns, const RecordSink& inspect);
  /// Ends the last chunk, and returns the table that follows it.
  std::string finish();

  /// The chunks that have been ended.
  const std::vector<LazChunk>& chunks() const { return chunks_; }

 private:
  struct Part;

  std::vector<Part> divide(std::int64_t rows);
  void compress(Part& part, const std::vector<Tensor>& columns, const RecordSink& inspect) const;
  void pass_on(Part& part);

  int point_format_;
  int record_bytes_;
  std::optional<std::vector<std::int32_t>> chunk_points_;
  ByteSink sink_;
  std::vector<LazChunk> chunks_;
  std::int64_t rows_ = 0;
  /// The chunk that the last piece left unfinished, and what it has so far.
  std::unique_ptr<LazEncoder> open_encoder_;
  std::int64_t open_points_ = 0;
  std::int64_t open_bytes_ = 0;
};

}  // namespace pumice::detail
