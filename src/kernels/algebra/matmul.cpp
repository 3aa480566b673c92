// The matrix product for integers, and for the shapes that a back end's tuned one declines.

#include "kernels/algebra/gemm.hpp"
#include "kernels/algebra/product.hpp"

namespace pumice::detail::PUMICE_TARGET {
namespace {

constexpr std::int64_t items_to_fill_a_device = 1 << 16;
constexpr std::int64_t most_slices = 4096;

/// An item sums one slice of the depth for a square of outputs.
template <class T, int Side>
struct MultiplySquares {
  using Sum = typename Product<T>::Sum;

  Product<T> product;
  std::int64_t squares_down;
  std::int64_t squares_across;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t left = next_digit(item, squares_across) * Side;
    const std::int64_t top = next_digit(item, squares_down) * Side;
    const std::int64_t slice = next_digit(item, product.slices);
    const std::int64_t matrix = item;

    // A square that hangs over an edge repeats the last row or column.
    const T* a[Side];
    const T* b[Side];
    for (int i = 0; i < Side; ++i) {
      a[i] = product.a.template at<T>(matrix, lesser(top + i, product.rows - 1), 0);
      b[i] = product.b.template at<T>(matrix, 0, lesser(left + i, product.columns - 1));
    }
    Sum sums[Side][Side] = {};
    const std::int64_t end = lesser((slice + 1) * product.slice_depth, product.depth);
    for (std::int64_t k = slice * product.slice_depth; k < end; ++k) {
      Sum right[Side];
      for (int j = 0; j < Side; ++j) right[j] = static_cast<Sum>(b[j][k * product.b.row_stride]);
      for (int i = 0; i < Side; ++i) {
        const auto value = static_cast<Sum>(a[i][k * product.a.column_stride]);
        for (int j = 0; j < Side; ++j) sums[i][j] = Product<T>::add(sums[i][j], value * right[j]);
      }
    }
    for (int i = 0; i < Side; ++i) {
      for (int j = 0; j < Side; ++j) {
        if (top + i < product.rows && left + j < product.columns) {
          product.store(matrix, slice, top + i, left + j, sums[i][j]);
        }
      }
    }
  }

  static PUMICE_HD std::int64_t next_digit(std::int64_t& number, std::int64_t base) {
    if (base == 1) return 0;
    const std::int64_t digit = number % base;
    number /= base;
    return digit;
  }
};

template <class T, int Side>
void multiply_squares(const Stream& stream, const MatmulJob& job) {
  const std::int64_t down = ceil_div(job.rows, Side);
  const std::int64_t across = ceil_div(job.columns, Side);
  const std::int64_t squares = job.batch * down * across;
  multiply_in_slices<T>(stream, job, std::min(items_to_fill_a_device / squares, most_slices),
                        [&](const Product<T>& product) {
                          launch(stream, squares * product.slices,
                                 MultiplySquares<T, Side>{product, down, across},
                                 (product.slice_depth + 2) * Side * Side);
                        });
}

template <class T>
void multiply(const Stream& stream, const MatmulJob& job) {
  if (job.rows >= 3 && job.columns >= 3) {
    multiply_squares<T, 4>(stream, job);
  } else {
    multiply_squares<T, 1>(stream, job);
  }
}

}  // namespace

void run(const Stream& stream, const MatmulJob& job) {
  if (is_floating(job.dtype) && job.depth > 0 && try_gemm(stream, job)) return;
  visit_dtype(job.dtype, [&]<class T>() {
    // Signed integers wrap around to the same bits as unsigned ones.
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      multiply<std::make_unsigned_t<T>>(stream, job);
    } else {
      multiply<T>(stream, job);
    }
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
