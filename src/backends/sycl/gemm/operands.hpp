#pragma once

#include "backends/sycl/vectors.hpp"
#include "kernels/algebra/product.hpp"

namespace pumice::detail::sycl_target {

/// A product that is cut into parts: rectangles of the output, over one slice of the depth.
template <class T>
struct ProductParts {
  struct Part {
    std::int64_t matrix;
    std::int64_t slice;
    std::int64_t top;
    std::int64_t left;
    int rows;
    int columns;
    std::int64_t begin;  ///< Along the depth.
    std::int64_t end;
  };

  ProductParts(const Product<T>& whole, int rows, int columns)
      : product(whole),
        part_rows(rows),
        part_columns(columns),
        down(ceil_div(whole.rows, rows)),
        across(ceil_div(whole.columns, columns)),
        slices(whole.slices) {}

  PUMICE_IN_KERNEL Part part(std::int64_t index) const {
    const std::int64_t left = across.peel(index) * part_columns;
    const std::int64_t top = down.peel(index) * part_rows;
    const std::int64_t slice = slices.peel(index);
    return {index,
            slice,
            top,
            left,
            static_cast<int>(lesser<std::int64_t>(part_rows, product.rows - top)),
            static_cast<int>(lesser<std::int64_t>(part_columns, product.columns - left)),
            slice * product.slice_depth,
            lesser((slice + 1) * product.slice_depth, product.depth)};
  }

  /// `Product::store` for a run of a part's columns, which may cross its edge.
  template <int lanes>
  PUMICE_IN_KERNEL void store(const Part& part, int row, int column,
                              Vector<SumOf<T>, lanes> sums) const {
    if (row >= part.rows) return;
    const int count = part.columns - column;
    if (product.slices > 1) {
      const std::int64_t line = (part.matrix * product.slices + part.slice) * product.rows;
      return Run<SumOf<T>, lanes>::store(
          product.partial_sums + (line + part.top + row) * product.columns + part.left + column,
          count, sums);
    }
    T* target = product.out.template at<T>(part.matrix, part.top + row) + part.left + column;
    sums *= product.alpha;
    if (product.beta != 0) sums += product.beta * Run<T, lanes>::load(target, count);
    Run<T, lanes>::store(target, count, sums);
  }

  Product<T> product;
  int part_rows;
  int part_columns;
  Divisor down;
  Divisor across;
  Divisor slices;
};

template <class Kernel>
std::int64_t count_parts(const MatmulJob& job) {
  return job.batch * ceil_div(job.rows, Kernel::rows) * ceil_div(job.columns, Kernel::columns);
}

/// Large tiles load less, which pays if they fill the device and add little padding.
template <class Large, class Small>
bool suits_large_tiles(const MatmulJob& job, int cores) {
  const std::int64_t large = count_parts<Large>(job);
  return large >= cores && 3 * large * Large::rows * Large::columns <
                               4 * count_parts<Small>(job) * Small::rows * Small::columns;
}

/// Returns true, for callers that say whether they did the job.
template <class T, class Kernel>
bool multiply_by(const Stream& stream, const MatmulJob& job) {
  const std::int64_t parts = count_parts<Kernel>(job);
  multiply_in_slices<T>(stream, job, Kernel::parts_to_fill_a_device / parts,
                        [&](const Product<T>& product) {
                          Kernel::submit(stream, parts * product.slices,
                                         ProductParts<T>(product, Kernel::rows, Kernel::columns));
                        });
  return true;
}

/// False, having done nothing, if the device has no matrix units that the job may use.
bool try_matrix_units(const Stream& stream, const MatmulJob& job);

}  // namespace pumice::detail::sycl_target
