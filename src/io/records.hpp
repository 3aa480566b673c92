#pragma once

// Moves values between columns and the packed rows that files hold.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/formats.hpp>

#include "io/numbers.hpp"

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

/// NumPy and PCD name a type by its kind's letter and its size in bytes, such as "f4".
std::string type_code(DType dtype);
std::optional<DType> dtype_of_code(std::string_view code);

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

/// About how many bytes a writer gathers before it writes them.
inline constexpr std::int64_t write_chunk_bytes = 1 << 18;

/// Writes rows value by value, as text or in either byte order. `put_row(row, put)` calls
/// `put(dtype, value)` for each of a row's values, and `put` returns the value's end.
template <class PutRow>
void write_values(OutputFile& file, std::int64_t rows, Encoding encoding, char delimiter,
                  const PutRow& put_row) {
  std::string chunk;
  const auto put = [&](DType dtype, const char* value) {
    const int size = itemsize(dtype);
    if (encoding == Encoding::ascii) {
      append_number(chunk, dtype, value);
      chunk += delimiter;
    } else {
      chunk.append(value, size);
      if (encoding == Encoding::big_endian) std::reverse(chunk.end() - size, chunk.end());
    }
    return value + size;
  };
  for (std::int64_t row = 0; row < rows; ++row) {
    put_row(row, put);
    if (encoding == Encoding::ascii) chunk.back() = '\n';
    if (std::ssize(chunk) < write_chunk_bytes && row + 1 < rows) continue;
    file.write(chunk);
    chunk.clear();
  }
}

/// Few formats have bool or 16-bit floats, so this turns them into uint8 and float32.
Tensor in_portable_dtype(const Tensor& values);

// In what follows, `columns` are host tensors of one shape, [rows].

inline const char* element_at(const Tensor& column, std::int64_t row) {
  return static_cast<const char*>(column.data()) +
         row * column.strides()[0] * itemsize(column.dtype());
}

/// Sets `records` to `count` packed rows, from row `begin`.
void pack_records(const std::vector<Tensor>& columns, std::int64_t begin, std::int64_t count,
                  std::string& records);

/// Passes every row to `sink`, packed, in chunks of whole rows.
void pack_in_chunks(const std::vector<Tensor>& columns,
                    const std::function<void(std::string_view records)>& sink);

/// Writes a line for each row.
void write_text_rows(OutputFile& file, const std::vector<Tensor>& columns, char delimiter);

/// Writes every row, packed.
void write_records(OutputFile& file, const std::vector<Tensor>& columns);

/// The greatest difference between two host columns of any dtypes, where NaN equals NaN and is
/// infinitely far from any number.
double largest_change(const Tensor& before, const Tensor& after);

}  // namespace pumice::detail
