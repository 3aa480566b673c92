#pragma once

// Moves values between columns and the packed rows that files hold.

#include <bit>
#include <cstdint>
#include <vector>

#include <pumice/io/output_file.hpp>
#include <pumice/tensor.hpp>

namespace pumice::detail {

static_assert(std::endian::native == std::endian::little,
              "files are written as they lie in memory");

/// A number as a file stores it.
struct StoredType {
  DType dtype = DType::float32;
  bool is_big_endian = false;
};

/// Copies `count` values that lie `stride` bytes apart, at any alignment, to `target`.
void unpack(const char* first, std::int64_t count, std::int64_t stride, StoredType type,
            void* target);

/// The same, into a new tensor of shape [count].
Tensor unpack_column(const char* first, std::int64_t count, std::int64_t stride, StoredType type);

/// Writes one packed row for each position of the `columns`: host tensors of one shape, [rows].
void write_records(OutputFile& file, const std::vector<Tensor>& columns);

/// The greatest difference between two host columns of any dtypes, ignoring NaN.
double largest_change(const Tensor& before, const Tensor& after);

}  // namespace pumice::detail
