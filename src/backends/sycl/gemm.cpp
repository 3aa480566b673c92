// A work-group computes a square tile of the product from panels staged in local memory.

#include "kernels/algebra/gemm.hpp"

#include "kernels/algebra/product.hpp"

namespace pumice::detail::sycl_target {
namespace {

constexpr int group_side = 16;
constexpr int group_size = group_side * group_side;
/// An item sums this many rows times this many columns.
constexpr int item_side = 4;
constexpr int tile_side = group_side * item_side;
constexpr std::int64_t groups_to_fill_a_device = 256;

template <class T>
struct MultiplyTiles {
  using Sum = typename Product<T>::Sum;
  static constexpr int panel_depth = 128 / sizeof(Sum);
  /// The padding keeps a store along the depth off a single bank.
  static constexpr int panel_stride = tile_side + 1;
  static constexpr int panel_size = panel_depth * panel_stride;

  Product<T> product;
  std::int64_t tiles_down;
  std::int64_t tiles_across;
  sycl::local_accessor<Sum> panels;

  /// Copies the corner of `source`, a [depth, width] matrix, into a panel, and pads it with zeros.
  /// Neighbouring items read neighbouring elements.
  void stage(int panel, int id, const T* source, std::int64_t depth_stride,
             std::int64_t width_stride, std::int64_t depth, std::int64_t width) const {
    for (int element = id; element < panel_depth * tile_side; element += group_size) {
      const int k = width_stride == 1 ? element / tile_side : element % panel_depth;
      const int i = width_stride == 1 ? element % tile_side : element / panel_depth;
      panels[panel + k * panel_stride + i] =
          k < depth && i < width ? static_cast<Sum>(source[k * depth_stride + i * width_stride])
                                 : Sum{0};
    }
  }

  void operator()(sycl::nd_item<2> item) const {
    const auto group = static_cast<std::int64_t>(item.get_group(1));
    const std::int64_t left = group % tiles_across * tile_side;
    const std::int64_t top = group / tiles_across % tiles_down * tile_side;
    const std::int64_t slice = group / (tiles_across * tiles_down) % product.slices;
    const std::int64_t matrix = group / (tiles_across * tiles_down * product.slices);
    const auto y = static_cast<int>(item.get_local_id(0));
    const auto x = static_cast<int>(item.get_local_id(1));

    Sum sums[item_side][item_side] = {};
    const std::int64_t end = lesser((slice + 1) * product.slice_depth, product.depth);
    for (std::int64_t start = slice * product.slice_depth; start < end; start += panel_depth) {
      stage(0, y * group_side + x, product.a.template at<T>(matrix, top, start),
            product.a.column_stride, product.a.row_stride, end - start, product.rows - top);
      stage(panel_size, y * group_side + x, product.b.template at<T>(matrix, start, left),
            product.b.row_stride, product.b.column_stride, end - start, product.columns - left);
      sycl::group_barrier(item.get_group());
      for (int k = 0; k < panel_depth; ++k) {
#pragma unroll
        for (int i = 0; i < item_side; ++i) {
          const Sum value = panels[k * panel_stride + i * group_side + y];
#pragma unroll
          for (int j = 0; j < item_side; ++j) {
            const Sum other = panels[panel_size + k * panel_stride + j * group_side + x];
            sums[i][j] = sycl::fma(value, other, sums[i][j]);
          }
        }
      }
      sycl::group_barrier(item.get_group());
    }
#pragma unroll
    for (int i = 0; i < item_side; ++i) {
#pragma unroll
      for (int j = 0; j < item_side; ++j) {
        const std::int64_t row = top + i * group_side + y;
        const std::int64_t column = left + j * group_side + x;
        if (row < product.rows && column < product.columns) {
          product.store(matrix, slice, row, column, sums[i][j]);
        }
      }
    }
  }
};

template <class T>
void multiply(const Stream& stream, const MatmulJob& job) {
  const std::int64_t down = ceil_div(job.rows, tile_side);
  const std::int64_t across = ceil_div(job.columns, tile_side);
  const std::int64_t tiles = job.batch * down * across;
  const auto launch_tiles = [&](const Product<T>& product) {
    const auto groups = static_cast<std::size_t>(tiles * product.slices);
    const sycl::nd_range<2> range({group_side, groups * group_side}, {group_side, group_side});
    check_sycl("multiply matrices", [&] {
      sycl_queue(stream).submit([&](sycl::handler& handler) {
        const sycl::local_accessor<typename Product<T>::Sum> panels(
            2 * MultiplyTiles<T>::panel_size, handler);
        handler.parallel_for(range, MultiplyTiles<T>{product, down, across, panels});
      });
    });
  };
  multiply_in_slices<T>(stream, job, groups_to_fill_a_device / tiles, launch_tiles);
}

}  // namespace

bool try_gemm(const Stream& stream, const MatmulJob& job) {
  // Most of each tile would be padding.
  if (std::min(job.rows, job.columns) <= group_side || job.depth < 8) return false;
  switch (job.dtype) {
    case DType::float16: multiply<Float16>(stream, job); break;
    case DType::bfloat16: multiply<BFloat16>(stream, job); break;
    case DType::float32: multiply<float>(stream, job); break;
    default: multiply<double>(stream, job);
  }
  return true;
}

}  // namespace pumice::detail::sycl_target
