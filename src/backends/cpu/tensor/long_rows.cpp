#include "backends/cpu/tensor/long_rows.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include <pumice/kernel/launch_cpu.hpp>

#include "backends/cpu/streaming.hpp"
#include "backends/cpu/vector_loops.hpp"
#include "core/elements.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr std::int64_t shortest_row_bytes = 1024;
constexpr std::int64_t buffer_bytes = 4096;
/// Short, so that loads and stores overlap.
constexpr std::int64_t streamed_piece_bytes = 512;
constexpr std::int64_t prefetch_distance = 2048;

/// Fills whole cache lines.
template <class W>
void repeat(char* buffer, const char* value, std::int64_t count) {
  W word;
  std::memcpy(&word, value, sizeof word);
  W line[line_bytes / sizeof(W)];
  std::ranges::fill(line, word);
  for (std::size_t at = 0; at < count * sizeof(W); at += line_bytes) {
    std::memcpy(buffer + at, line, line_bytes);
  }
}

/// Computes a range of a walk's elements, a piece of a row at a time.
class RowRunner {
 public:
  RowRunner(const TiledLoop& work, const Walk<most_operands>& walk, const ElementBytes& bytes,
            bool streams)
      : work_(work), walk_(walk), bytes_(bytes), piece_(walk.shape[0]) {
    if (streams) {
      writer_.emplace();
      piece_ = std::min(piece_, streamed_piece_bytes / bytes[0]);
    }
    for (int k = 1; k < most_operands; ++k) {
      if (!repeats(k)) continue;
      const bool refills = walk.ndim > 1 && walk.strides[k][1] != 0;
      piece_ = std::min(piece_, (refills ? shortest_row_bytes : buffer_bytes) / bytes[k]);
    }
  }

  void run(std::int64_t begin, std::int64_t end) {
    std::int64_t position[max_dims];
    std::int64_t rest = begin;
    for (int axis = 0; axis < walk_.ndim; rest /= walk_.shape[axis++]) {
      position[axis] = rest % walk_.shape[axis];
    }
    while (begin < end) {
      const std::int64_t count = std::min(end - begin, walk_.shape[0] - position[0]);
      char* data[most_operands];
      for (int k = 0; k < most_operands; ++k) {
        data[k] = walk_.data[k];
        for (int axis = 0; axis < walk_.ndim; ++axis) {
          data[k] += position[axis] * walk_.strides[k][axis];
        }
        if (k > 0 && repeats(k)) data[k] = repeated(k, data[k]);
      }
      writer_ ? stream_row(data, count) : run_row(data, count);
      begin += count;
      position[0] = 0;
      for (int axis = 1; axis < walk_.ndim && ++position[axis] == walk_.shape[axis]; ++axis) {
        position[axis] = 0;
      }
    }
  }

 private:
  bool repeats(int k) const { return walk_.strides[k][0] != bytes_[k]; }

  char* repeated(int k, char* value) {
    if (held_[k] != value) {
      visit_word(bytes_[k],
                 [&]<class W>() { vectorised<repeat<W>>()(buffers_[k], value, piece_); });
    }
    held_[k] = value;
    return buffers_[k];
  }

  void advance(char** data, std::int64_t count) const {
    for (int k = 0; k < most_operands; ++k) data[k] += count * walk_.strides[k][0];
  }

  void run_row(char** data, std::int64_t count) const {
    for (; count > piece_; count -= piece_) {
      work_.loop(data, piece_, work_.context);
      advance(data, piece_);
    }
    work_.loop(data, count, work_.context);
  }

  void stream_row(char** data, std::int64_t count) {
    // The first piece ends where a cache line does.
    std::int64_t size = bytes_to_next_line(data[0]) / bytes_[0];
    for (size = size > 0 ? size : piece_; count > 0; count -= size, size = piece_) {
      size = std::min(size, count);
      for (int k = 1; k < most_operands; ++k) {
        if (!repeats(k)) prefetch_bytes(data[k] + prefetch_distance, size * bytes_[k]);
      }
      char* const buffered[] = {buffers_[0], data[1], data[2], data[3]};
      work_.loop(buffered, size, work_.context);
      writer_->copy(data[0], buffers_[0], size * bytes_[0]);
      advance(data, size);
    }
  }

  const TiledLoop& work_;
  const Walk<most_operands>& walk_;
  const ElementBytes& bytes_;
  std::int64_t piece_;
  std::optional<StreamingWriter> writer_;
  const char* held_[most_operands] = {};
  alignas(line_bytes) char buffers_[most_operands][buffer_bytes];
};

}  // namespace

bool has_long_rows(const Walk<most_operands>& walk, const ElementBytes& bytes) {
  for (int k = 0; k < most_operands; ++k) {
    if (walk.strides[k][0] != bytes[k] && walk.strides[k][0] != 0) return false;
  }
  return walk.ndim == 1 || walk.shape[0] * std::ranges::max(bytes) >= shortest_row_bytes;
}

void run_long_rows(const TiledLoop& work, const Walk<most_operands>& walk,
                   const ElementBytes& bytes) {
  const bool in_place = std::count(walk.data, walk.data + most_operands, walk.data[0]) > 1;
  const bool streams = !in_place && is_worth_streaming(walk.count * bytes[0]);
  for_each_range(walk.count, cost_per_thread / work.cost,
                 [&](std::int64_t begin, std::int64_t end) {
                   RowRunner(work, walk, bytes, streams).run(begin, end);
                 });
}

}  // namespace pumice::detail::cpu_target
