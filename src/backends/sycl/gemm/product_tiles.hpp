#pragma once

#include "backends/sycl/gemm/operands.hpp"
#include "backends/sycl/tiles/launch.hpp"
#include "backends/sycl/tiles/outer_products.hpp"
#include "backends/sycl/tiles/panels.hpp"

namespace pumice::detail::sycl_target {

/// Moves one operand of a product into local memory as [depth, width], a stage at a time. It reads
/// vectors along whichever axis is dense, and pads with zeros.
template <class T, int Side, int Depth, int Items>
class PanelLoader {
  using Sum = SumOf<T>;
  static constexpr int lanes = gpu_lanes<Sum>;

 public:
  /// The extra vector keeps a store along the depth off a single bank.
  using Lines = Vector<Sum>[Depth][Side / lanes + 1];

  PUMICE_IN_KERNEL PanelLoader(const T* corner, std::int64_t depth_stride,
                               std::int64_t width_stride, int width, int id)
      : is_dense_across_(width_stride == 1),
        k_(is_dense_across_ ? id / (Side / lanes) : id % (Depth / lanes) * lanes),
        i_(is_dense_across_ ? id % (Side / lanes) * lanes : id / (Depth / lanes)),
        width_(width),
        next_(corner + k_ * depth_stride + i_ * width_stride),
        pass_stride_(is_dense_across_ ? depth_per_pass * depth_stride
                                      : width_per_pass * width_stride),
        stage_stride_(Depth * depth_stride) {}

  /// Fetches the next stage, of which `depth` exists.
  PUMICE_IN_KERNEL void fetch(int depth) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int across = k_ + pass * depth_per_pass < depth ? width_ - i_ : 0;
      const int down = i_ + pass * width_per_pass < width_ ? depth - k_ : 0;
      fetched_[pass] = Run<T>::load(next_ + pass * pass_stride_, is_dense_across_ ? across : down);
    }
    next_ += stage_stride_;
  }

  PUMICE_IN_KERNEL void put(Lines& panel) const {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (is_dense_across_) {
        panel[k_ + pass * depth_per_pass][i_ / lanes] = fetched_[pass];
        continue;
      }
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        reinterpret_cast<Sum*>(panel[k_ + lane])[i_ + pass * width_per_pass] = fetched_[pass][lane];
      }
    }
  }

 private:
  static constexpr int depth_per_pass = Items * lanes / Side;
  static constexpr int width_per_pass = Items * lanes / Depth;
  static constexpr int passes = Depth / depth_per_pass;
  static_assert(passes * depth_per_pass == Depth && passes * width_per_pass == Side);

  bool is_dense_across_;
  int k_;
  int i_;
  int width_;
  const T* next_;
  std::int64_t pass_stride_;
  std::int64_t stage_stride_;
  Vector<Sum> fetched_[passes];
};

/// The product for GPUs. A work-group owns a square of the output, and stages both operands in
/// local memory. A work-item sums `ItemRows` rows by 8 columns in registers.
template <class T, int Side, int ItemRows, int Depth = 8, int Resident = 1>
class ProductTile {
  using Sum = SumOf<T>;
  using Products = OuterProducts<T, Side, ItemRows>;
  static constexpr int depth = Depth;
  using Loader = PanelLoader<T, Side, depth, Products::items>;

 public:
  static constexpr int rows = Side;
  static constexpr int columns = Side;
  static constexpr int items = Products::items;
  static constexpr int resident_groups = Resident;
  static constexpr std::int64_t parts_to_fill_a_device = 256;

  struct Stage {
    typename Loader::Lines left;
    typename Loader::Lines right;
  };
  using Local = Stage[2];

  static void submit(const Stream& stream, std::int64_t count, const ProductParts<T>& parts) {
    launch_tiles<ProductTile>(stream, count, parts);
  }

  PUMICE_IN_KERNEL ProductTile(const ProductParts<T>& parts, sycl::nd_item<1> item)
      : ProductTile(parts, item, parts.product.a, parts.product.b,
                    static_cast<int>(item.get_local_id(0))) {}

  PUMICE_IN_KERNEL void run(Local& stages) {
    run_stages(group_, *this, stages);
#pragma unroll
    for (int band = 0; band < Products::bands; ++band) {
      products_.each_run(band, [&](int row, int column, Vector<Sum> sums) PUMICE_IN_KERNEL {
        parts_.template store<gpu_lanes<Sum>>(part_, band * Products::band_rows + row, column,
                                              sums);
      });
    }
  }

  PUMICE_IN_KERNEL bool fetch() {
    if (depth_left_ <= 0) return false;
    const auto present = static_cast<int>(lesser<std::int64_t>(depth, depth_left_));
    left_.fetch(present);
    right_.fetch(present);
    depth_left_ -= depth;
    return true;
  }

  PUMICE_IN_KERNEL void put(Stage& stage) const {
    left_.put(stage.left);
    right_.put(stage.right);
  }

  PUMICE_IN_KERNEL void multiply(const Stage& stage) {
#pragma unroll 4
    for (int k = 0; k < depth; ++k) products_.add_one(stage.left[k], stage.right[k]);
  }

 private:
  PUMICE_IN_KERNEL ProductTile(const ProductParts<T>& parts, sycl::nd_item<1> item,
                               const Matrices& a, const Matrices& b, int id)
      : parts_(parts),
        group_(item.get_group()),
        part_(parts.part(static_cast<std::int64_t>(item.get_group(0)))),
        depth_left_(part_.end - part_.begin),
        left_(a.at<T>(part_.matrix, part_.top, part_.begin), a.column_stride, a.row_stride,
              part_.rows, id),
        right_(b.at<T>(part_.matrix, part_.begin, part_.left), b.row_stride, b.column_stride,
               part_.columns, id),
        products_(item, id) {}

  const ProductParts<T>& parts_;
  sycl::group<1> group_;
  typename ProductParts<T>::Part part_;
  std::int64_t depth_left_;
  Loader left_;
  Loader right_;
  Products products_;
};

}  // namespace pumice::detail::sycl_target
