#include "io/records.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>

namespace pumice::detail {
namespace {

template <int Size>
void copy_items(const char* from, std::int64_t from_stride, char* to, std::int64_t to_stride,
                std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride, from + i * from_stride, Size);
  }
}

auto item_copier(int size) {
  switch (size) {
    case 1: return copy_items<1>;
    case 2: return copy_items<2>;
    case 4: return copy_items<4>;
    default: return copy_items<8>;
  }
}

/// A long double holds every value of every dtype.
long double exact_value(const Tensor& column, std::int64_t row) {
  return visit_dtype(column.dtype(), [&]<class T>() {
    return static_cast<long double>(column.data<T>()[row * column.strides()[0]]);
  });
}

}  // namespace

void unpack(const char* first, std::int64_t count, std::int64_t stride, StoredType type,
            void* target) {
  const int size = itemsize(type.dtype);
  auto* bytes = static_cast<char*>(target);
  item_copier(size)(first, stride, bytes, size, count);
  if (type.is_big_endian) {
    for (std::int64_t i = 0; i < count; ++i) std::reverse(bytes + i * size, bytes + (i + 1) * size);
  }
  // A file may hold any byte for true; a C++ bool may not.
  if (type.dtype == DType::bool_) {
    for (std::int64_t i = 0; i < count; ++i) bytes[i] = bytes[i] != 0 ? 1 : 0;
  }
}

Tensor unpack_column(const char* first, std::int64_t count, std::int64_t stride, StoredType type) {
  Tensor column = empty({count}, type.dtype);
  unpack(first, count, stride, type, column.data());
  return column;
}

void write_records(OutputFile& file, const std::vector<Tensor>& columns) {
  constexpr std::int64_t chunk_bytes = 1 << 18;
  std::int64_t row_bytes = 0;
  for (const Tensor& column : columns) row_bytes += itemsize(column.dtype());
  if (row_bytes == 0) return;

  const std::int64_t rows = columns[0].size();
  const std::int64_t chunk_rows = chunk_bytes / row_bytes + 1;
  std::string chunk;
  for (std::int64_t begin = 0; begin < rows; begin += chunk_rows) {
    const std::int64_t count = std::min(chunk_rows, rows - begin);
    chunk.resize(count * row_bytes);
    char* target = chunk.data();
    for (const Tensor& column : columns) {
      const int size = itemsize(column.dtype());
      const std::int64_t stride = column.strides()[0] * size;
      const char* source = static_cast<const char*>(column.data()) + begin * stride;
      item_copier(size)(source, stride, target, row_bytes, count);
      target += size;
    }
    file.write(chunk);
  }
}

double largest_change(const Tensor& before, const Tensor& after) {
  if (before.dtype() == after.dtype() && before.data() == after.data()) return 0;
  long double largest = 0;
  for (std::int64_t row = 0; row < before.size(); ++row) {
    const long double change = std::abs(exact_value(before, row) - exact_value(after, row));
    if (change > largest) largest = change;
  }
  return static_cast<double>(largest);
}

}  // namespace pumice::detail
