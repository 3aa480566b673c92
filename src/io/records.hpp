#pragma once

// Moves values between columns and the packed rows that files hold.

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/output_file.hpp>
#include <pumice/tensor.hpp>

namespace pumice::detail {

static_assert(std::endian::native == std::endian::little,
              "files are written as they lie in memory");

/// The value at a byte offset, which the caller has checked.
template <class T>
T load(std::string_view bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <class T>
void store(std::string& bytes, std::size_t offset, T value) {
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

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

/// Where one value of each record goes.
struct RecordPart {
  std::int64_t offset = 0;
  StoredType type;
  void* target = nullptr;
};

/// Unpacks several parts of `count` records, in one pass over memory.
void unpack_records(const char* records, std::int64_t count, std::int64_t stride,
                    const std::vector<RecordPart>& parts);

// In what follows, `columns` are host tensors of one shape, [rows].

inline const char* element_at(const Tensor& column, std::int64_t row) {
  return static_cast<const char*>(column.data()) +
         row * column.strides()[0] * itemsize(column.dtype());
}

/// Sets `records` to `count` packed rows, from row `begin`.
void pack_records(const std::vector<Tensor>& columns, std::int64_t begin, std::int64_t count,
                  std::string& records);

/// Writes a line for each row.
void write_text_rows(OutputFile& file, const std::vector<Tensor>& columns, char delimiter);

/// Writes every row, packed.
void write_records(OutputFile& file, const std::vector<Tensor>& columns);

/// The greatest difference between two host columns of any dtypes, where NaN equals NaN and is
/// infinitely far from any number.
double largest_change(const Tensor& before, const Tensor& after);

}  // namespace pumice::detail
