#pragma once

// The checks that the point ops share.

#include <string_view>

#include <pumice/tensor.hpp>

#include "kernels/points/spans.hpp"

namespace pumice::detail {

/// In an expected shape, any size up to `max_rows`.
inline constexpr std::int64_t any_size = -1;

/// `axes` describes the expected shape in the error.
void check_shape(std::string_view op, const char* name, const Tensor& tensor, const Shape& expected,
                 std::string_view axes);
/// The same, and that it holds floats.
void check_floats(std::string_view op, const char* name, const Tensor& tensor,
                  const Shape& expected, std::string_view axes);
/// The same for float32 or float64.
void check_reals(std::string_view op, const char* name, const Tensor& tensor, const Shape& expected,
                 std::string_view axes);
/// Throws unless `count` is from 0 to `max_rows`.
void check_count(std::string_view op, const char* name, std::int64_t count);
/// Throws unless it holds integers from `lowest` up to `end`. Waits.
void check_indices(std::string_view op, const Tensor& indices, std::int64_t lowest,
                   std::int64_t end);

/// Row splits from any device, as contiguous int64 on the stream's. Waits for their own.
Tensor checked_row_splits(std::string_view op, const Stream& stream, const Tensor& row_splits,
                          std::int64_t rows);

inline bool is_gpu(const Stream& stream) { return device_info(stream.device()).is_gpu; }

/// A GPU's item takes one element, so that neighbours read neighbouring memory.
inline Spans spans_for(const Stream& stream, std::int64_t length) {
  return {length, is_gpu(stream) ? 1 : 1024};
}

}  // namespace pumice::detail
