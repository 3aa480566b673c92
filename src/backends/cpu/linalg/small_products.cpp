// BLAS would spend longer packing these operands than multiplying them.

#include "backends/cpu/linalg/small_products.hpp"

#include <algorithm>

#include <pumice/kernel/launch_cpu.hpp>

#include "backends/cpu/streaming.hpp"
#include "backends/cpu/vector_loops.hpp"
#include "core/integer_math.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr int widest = 4;

/// The operands are dense.
template <class T>
using Multiply = void (*)(T* out, const T* a, const T* b, std::int64_t count);

template <class T, int depth, int columns>
void multiply_row(T* out, const T* a, const T* b) {
#pragma GCC unroll 4
  for (int j = 0; j < columns; ++j) {
    T sum = 0;
#pragma GCC unroll 4
    for (int k = 0; k < depth; ++k) sum += a[k] * b[k * columns + j];
    out[j] = sum;
  }
}

template <class T, int depth, int columns>
void multiply_points(T* __restrict out, const T* __restrict a, const T* __restrict b,
                     std::int64_t count) {
  T matrix[depth * columns];
  std::copy_n(b, depth * columns, matrix);
  PUMICE_INDEPENDENT
  for (std::int64_t i = 0; i < count; ++i) {
    multiply_row<T, depth, columns>(out + i * columns, a + i * depth, matrix);
  }
}

template <class T, int side>
void multiply_squares(T* out, const T* a, const T* b, std::int64_t count) {
  constexpr int size = side * side;
  for (std::int64_t i = 0; i < count; ++i) {
    T product[size];
    for (int row = 0; row < side; ++row) {
      multiply_row<T, side, side>(product + row * side, a + i * size + row * side, b + i * size);
    }
    std::copy_n(product, size, out + i * size);
  }
}

template <class T, int depth>
void multiply_vectors(T* __restrict out, const T* a, const T* b, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    multiply_row<T, depth, 1>(out + i, a + i * depth, b + i * depth);
  }
}

template <class T, int depth>
Multiply<T> batch_loop(std::int64_t side) {
  return side == 1 ? vectorised<multiply_vectors<T, depth>>() : multiply_squares<T, depth>;
}

template <class T, int depth>
Multiply<T> points_loop(std::int64_t columns) {
  switch (columns) {
    case 1: return vectorised<multiply_points<T, depth, 1>>();
    case 2: return vectorised<multiply_points<T, depth, 2>>();
    case 3: return vectorised<multiply_points<T, depth, 3>>();
    default: return vectorised<multiply_points<T, depth, 4>>();
  }
}

template <class T>
void transform_points(const MatmulJob& job) {
  const Multiply<T> multiply = job.depth == 2   ? points_loop<T, 2>(job.columns)
                               : job.depth == 3 ? points_loop<T, 3>(job.columns)
                                                : points_loop<T, 4>(job.columns);
  T matrix[widest * widest];
  for (int k = 0; k < job.depth; ++k) {
    for (int j = 0; j < job.columns; ++j) matrix[k * job.columns + j] = *job.b.at<T>(0, k, j);
  }
  constexpr std::int64_t piece = 64;
  const auto row_bytes = static_cast<std::int64_t>(job.columns * sizeof(T));
  const bool streams = is_worth_streaming(job.rows * row_bytes);
  const auto run_pieces = [&](std::int64_t begin, std::int64_t end) {
    std::int64_t row = begin * piece;
    const std::int64_t last = std::min(job.rows, end * piece);
    if (!streams) return multiply(job.out.at<T>(0, row), job.a.at<T>(0, row), matrix, last - row);
    const StreamingWriter writer;
    alignas(line_bytes) T buffer[piece * widest];
    for (; row < last; row += piece) {
      const std::int64_t count = std::min(piece, last - row);
      prefetch_bytes(reinterpret_cast<const char*>(job.a.at<T>(0, row + 3 * piece)),
                     piece * job.depth * sizeof(T));
      multiply(buffer, job.a.at<T>(0, row), matrix, count);
      writer.copy(job.out.at<T>(0, row), buffer, count * row_bytes);
    }
  };
  for_each_range(ceil_div(job.rows, piece), operations_per_range / (piece * widest), run_pieces);
}

template <class T>
void multiply_batch(const MatmulJob& job) {
  const Multiply<T> multiply = job.depth == 2   ? batch_loop<T, 2>(job.rows)
                               : job.depth == 3 ? batch_loop<T, 3>(job.rows)
                                                : batch_loop<T, 4>(job.rows);
  for_each_range(job.batch, operations_per_range / (job.rows * job.columns),
                 [&](std::int64_t begin, std::int64_t end) {
                   multiply(job.out.at<T>(begin), job.a.at<T>(begin), job.b.at<T>(begin),
                            end - begin);
                 });
}

}  // namespace

bool try_small_product(const MatmulJob& job) {
  const auto is_dense = [&](const Matrices& matrices, std::int64_t rows, std::int64_t columns) {
    return matrices.column_stride == 1 && matrices.row_stride == columns &&
           (job.batch == 1 || matrices.batch_stride == rows * columns);
  };
  const bool doubles = job.dtype == DType::float64;
  if (job.depth < 2 || job.depth > widest || job.columns > widest ||
      (!doubles && job.dtype != DType::float32) || job.alpha.real() != 1 || job.beta.real() != 0 ||
      !is_dense(job.a, job.rows, job.depth) || !is_dense(job.out, job.rows, job.columns)) {
    return false;
  }
  if (job.batch == 1) {
    (doubles ? transform_points<double> : transform_points<float>)(job);
    return true;
  }
  // What is left is a batch of square matrices, or of dot products.
  if (job.rows != job.columns || (job.rows != job.depth && job.rows != 1) ||
      !is_dense(job.b, job.depth, job.columns)) {
    return false;
  }
  (doubles ? multiply_batch<double> : multiply_batch<float>)(job);
  return true;
}

}  // namespace pumice::detail::cpu_target
