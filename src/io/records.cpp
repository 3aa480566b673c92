#include "io/records.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <pumice/interrupt.hpp>

#include "io/parallel.hpp"

namespace pumice::detail {
namespace {

std::int64_t row_bytes(const std::vector<Tensor>& columns) {
  std::int64_t bytes = 0;
  for (const Tensor& column : columns) bytes += itemsize(column.dtype());
  return bytes;
}

template <int Size>
void copy_items(const char* from, std::int64_t from_stride, char* to, std::int64_t to_stride,
                std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride, from + i * from_stride, Size);
  }
}

auto item_copier(DType dtype) {
  return visit_dtype(dtype, []<class T>() { return &copy_items<sizeof(T)>; });
}

/// A long double holds every value of every dtype.
long double exact_value(const Tensor& column, std::int64_t row) {
  return visit_dtype(column.dtype(), [&]<class T>() {
    return static_cast<long double>(column.data<T>()[row * column.strides()[0]]);
  });
}

}  // namespace

std::string type_code(DType dtype) {
  return dtype_name(dtype)[0] + std::to_string(itemsize(dtype));
}

std::optional<DType> dtype_of_code(std::string_view code) {
  for (int i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (dtype != DType::bfloat16 && type_code(dtype) == code) return dtype;
  }
  return std::nullopt;
}

void unpack(const char* first, std::int64_t count, std::int64_t stride, StoredType type,
            void* target) {
  const int size = itemsize(type.dtype);
  auto* bytes = static_cast<char*>(target);
  item_copier(type.dtype)(first, stride, bytes, size, count);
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

void unpack_records(const char* records, std::int64_t count, std::int64_t stride,
                    const std::vector<RecordPart>& parts) {
  constexpr std::int64_t batch = 1024;
  for (std::int64_t first = 0; first < count; first += batch) {
    if (first > 0) check_interrupt();
    for (const auto& [offset, type, target] : parts) {
      unpack(records + first * stride + offset, std::min(batch, count - first), stride, type,
             static_cast<char*>(target) + first * itemsize(type.dtype));
    }
  }
}

Tensor in_portable_dtype(const Tensor& values) {
  const DType dtype = values.dtype();
  if (dtype == DType::bool_) return values.astype(DType::uint8);
  return is_floating(dtype) && itemsize(dtype) == 2 ? values.astype(DType::float32) : values;
}

void pack_records(const std::vector<Tensor>& columns, std::int64_t begin, std::int64_t count,
                  std::string& records) {
  const std::int64_t stride = row_bytes(columns);
  records.resize(count * stride);
  // A batch stays in the cache while each column is put into it.
  const std::int64_t batch = std::max<std::int64_t>((1 << 15) / stride, 64);
  for_each_range(count, 2 * batch, [&](std::int64_t start, std::int64_t end) {
    for (std::int64_t first = start; first < end; first += batch) {
      char* target = records.data() + first * stride;
      for (const Tensor& column : columns) {
        const int size = itemsize(column.dtype());
        item_copier(column.dtype())(element_at(column, begin + first), column.strides()[0] * size,
                                    target, stride, std::min(batch, end - first));
        target += size;
      }
    }
  });
}

void pack_in_chunks(const std::vector<Tensor>& columns,
                    const std::function<void(std::string_view records)>& sink) {
  const std::int64_t rows = columns[0].size();
  // Threads meet after each chunk, so they need larger ones.
  const std::int64_t chunk_bytes = write_chunk_bytes * (num_threads() > 1 ? 16 : 1);
  const std::int64_t chunk_rows = chunk_bytes / row_bytes(columns) + 1;
  std::string chunk;
  for (std::int64_t begin = 0; begin < rows; begin += chunk_rows) {
    pack_records(columns, begin, std::min(chunk_rows, rows - begin), chunk);
    sink(chunk);
  }
}

void write_records(OutputFile& file, const std::vector<Tensor>& columns) {
  pack_in_chunks(columns, [&](std::string_view records) { file.write(records); });
}

void write_text_rows(OutputFile& file, const std::vector<Tensor>& columns, char delimiter) {
  write_values(file, columns[0].size(), Encoding::ascii, delimiter, [&](auto row, const auto& put) {
    for (const Tensor& column : columns) put(column.dtype(), element_at(column, row));
  });
}

double largest_change(const Tensor& before, const Tensor& after) {
  if (before.dtype() == after.dtype() && before.data() == after.data()) return 0;
  const auto largest_in_block = [&](std::int64_t begin, std::int64_t end) {
    long double largest = 0;
    for (std::int64_t row = begin; row < end; ++row) {
      const long double first = exact_value(before, row);
      const long double second = exact_value(after, row);
      if (std::isnan(first) != std::isnan(second)) return HUGE_VAL;
      if (std::abs(first - second) > largest) largest = std::abs(first - second);
    }
    return static_cast<double>(largest);
  };
  const std::vector<double> changes = map_blocks(before.size(), largest_in_block);
  return changes.empty() ? 0 : std::ranges::max(changes);
}

}  // namespace pumice::detail
