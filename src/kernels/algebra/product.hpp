#pragma once

// What our own matmul kernels share: the arithmetic of each dtype, and the slicing of a long depth.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include <pumice/tensor.hpp>

#include "core/integer_math.hpp"
#include "core/jobs/matmul.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// A MatmulJob as a kernel sees it. `T` is a float, bool or an unsigned integer.
template <class T>
struct Product {
  using Sum = std::conditional_t<sizeof(T) == 8, T,
                                 std::conditional_t<std::is_integral_v<T>, std::uint32_t, float>>;

  explicit Product(const MatmulJob& job)
      : a(job.a),
        b(job.b),
        out(job.out),
        rows(job.rows),
        columns(job.columns),
        depth(job.depth),
        slice_depth(job.depth),
        alpha(factor(job.alpha)),
        beta(factor(job.beta)) {}

  Matrices a;
  Matrices b;
  Matrices out;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t slice_depth;
  std::int64_t slices = 1;
  Sum* partial_sums = nullptr;  ///< [batch, slices, rows, columns], if there are several slices.
  Sum alpha;
  Sum beta;

  static PUMICE_HD Sum add(Sum x, Sum y) {
    if constexpr (std::is_same_v<T, bool>) {
      return x | y;
    } else {
      return x + y;
    }
  }

  /// Takes the sum over one slice of the depth.
  PUMICE_HD void store(std::int64_t matrix, std::int64_t slice, std::int64_t row,
                       std::int64_t column, Sum sum) const {
    if (slices == 1) {
      finish(matrix, row, column, sum);
    } else {
      partial_sums[((matrix * slices + slice) * rows + row) * columns + column] = sum;
    }
  }

  PUMICE_HD void finish(std::int64_t matrix, std::int64_t row, std::int64_t column, Sum sum) const {
    T* target = out.at<T>(matrix, row, column);
    const Sum scaled = alpha * sum;
    *target = static_cast<T>(beta == 0 ? scaled : add(scaled, beta * static_cast<Sum>(*target)));
  }

 private:
  static Sum factor(const Scalar& value) {
    if constexpr (std::is_same_v<T, bool>) {
      return value.bits() != 0 ? 1 : 0;
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<Sum>(value.bits());
    } else {
      return static_cast<Sum>(value.real());
    }
  }
};

template <class T>
struct AddSlices {
  Product<T> product;

  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int64_t area = product.rows * product.columns;
    const std::int64_t matrix = i / area;
    const std::int64_t element = i % area;
    const auto* partial = product.partial_sums + matrix * product.slices * area + element;
    typename Product<T>::Sum sum = 0;
    for (std::int64_t slice = 0; slice < product.slices; ++slice) {
      sum = Product<T>::add(sum, partial[slice * area]);
    }
    product.finish(matrix, element / product.columns, element % product.columns, sum);
  }
};

/// Calls `multiply(product)`, with the depth cut into at most `most_slices`, so that a product with
/// few outputs still fills the device. The slices are added in order.
template <class T, class Multiply>
void multiply_in_slices(const Stream& stream, const MatmulJob& job, std::int64_t most_slices,
                        const Multiply& multiply) {
  using Sum = typename Product<T>::Sum;
  constexpr std::int64_t shortest_slice = 256;
  Product<T> product(job);
  const std::int64_t slices = std::min(most_slices, job.depth / shortest_slice);
  if (slices <= 1) return multiply(product);

  product.slice_depth = round_up(ceil_div(job.depth, slices), shortest_slice);
  product.slices = ceil_div(job.depth, product.slice_depth);
  const std::int64_t outputs = job.batch * job.rows * job.columns;
  const Tensor partial_sums = empty({product.slices, outputs}, dtype_of<Sum>(), stream.device());
  product.partial_sums = partial_sums.data<Sum>();
  multiply(product);
  launch(stream, outputs, AddSlices<T>{product}, product.slices);
}

}  // namespace pumice::detail::PUMICE_TARGET
