// A product of floats on matrix units.

#include "backends/sycl/gemm/matrix_tiles.hpp"
#include "backends/sycl/grid.hpp"
#include "backends/sycl/tiles/unit_choice.hpp"
#include "backends/sycl/tiles/unit_products.hpp"

namespace pumice::detail::sycl_target {
namespace {

/// Cell: an element of the target, whose rows are padded with zeros.
template <class W>
struct PadRows {
  Matrices source;
  Divisor rows;
  std::int64_t columns;
  W* target;
  std::int64_t pitch;

  PUMICE_IN_KERNEL void operator()(std::int64_t line, std::int64_t column) const {
    std::int64_t matrix = line;
    const std::int64_t row = rows.peel(matrix);
    target[line * pitch + column] = column < columns ? *source.at<W>(matrix, row, column) : W{0};
  }
};

/// Points `operand` at a copy, which it returns, unless its rows are whole, aligned vectors.
template <class W>
Tensor in_whole_vectors(const Stream& stream, Matrices& operand, std::int64_t batch,
                        std::int64_t rows, std::int64_t columns) {
  constexpr int lanes = gpu_lanes<W>;
  if (operand.column_stride == 1 &&
      (operand.batch_stride | operand.row_stride | columns) % lanes == 0 &&
      reinterpret_cast<std::uintptr_t>(operand.data) % sizeof(RawVector) == 0) {
    return {};
  }
  const std::int64_t count = operand.batch_stride == 0 ? 1 : batch;
  const std::int64_t pitch = round_up(columns, lanes);
  Tensor copy = empty({count, rows, pitch}, dtype_of<W>(), stream.device());
  launch_grid(stream, count * rows, pitch,
              PadRows<W>{operand, Divisor(rows), columns, copy.data<W>(), pitch},
              operand.column_stride == 1 ? GroupShape::wide : GroupShape::square);
  operand = {copy.data(), count == 1 ? 0 : rows * pitch, pitch, 1};
  return copy;
}

template <class Unit, int Rows, int Columns, int Steps, int Down, int Across, int Resident,
          int Stages = 2>
using Tile = MatrixTile<UnitProducts<Unit, Rows, Columns, Down, Across>, Steps, Resident, Stages>;

template <class T, class Kernel>
bool try_tiles(const Stream& stream, MatmulJob job) {
  if (!fits<Kernel>(device_traits(stream.device()))) return false;
  using W = Word<sizeof(T)>;
  const Tensor left = in_whole_vectors<W>(stream, job.a, job.batch, job.rows, job.depth);
  const Tensor right = in_whole_vectors<W>(stream, job.b, job.batch, job.depth, job.columns);
  multiply_by<T, Kernel>(stream, job);
  return true;
}

template <class Unit>
bool try_unit(const Stream& stream, const MatmulJob& job) {
  using T = typename Unit::Element;
  if constexpr (Unit::vendor == Vendor::nvidia) {
    // tf32 is rounded in registers, which leaves fewer for sums.
    using Large = std::conditional_t<is_half<T>, Tile<Unit, 128, 256, 4, 2, 4, 1, 3>,
                                     Tile<Unit, 128, 128, 2, 2, 2, 2>>;
    using Small = Tile<Unit, 64, 64, 4, 2, 2, 3, is_half<T> ? 3 : 2>;
    return (suits_large_tiles<Large, Small>(job, device_traits(stream.device()).cores) &&
            try_tiles<T, Large>(stream, job)) ||
           try_tiles<T, Small>(stream, job);
  } else if constexpr (Unit::vendor == Vendor::amd) {
    return try_tiles<T, Tile<Unit, 128, 128, 2, 2, 2, 1>>(stream, job);
  } else {
    return try_tiles<T, Tile<Unit, 128, 64, 2, 4, 64 / Unit::items, 2>>(stream, job);
  }
}

}  // namespace

bool try_matrix_units(const Stream& stream, const MatmulJob& job) {
  return try_each_unit(device_traits(stream.device()), job.dtype, job.allow_tf32,
                       [&]<class Unit>() { return try_unit<Unit>(stream, job); });
}

}  // namespace pumice::detail::sycl_target
