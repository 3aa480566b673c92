#pragma once

#include "backends/sycl/gemm/operands.hpp"
#include "backends/sycl/tiles/launch.hpp"
#include "backends/sycl/tiles/panels.hpp"
#include "backends/sycl/tiles/sheet.hpp"

namespace pumice::detail::sycl_target {

/// The product on matrix units. The operands' rows are whole, aligned vectors, with zeros after the
/// left one's last column.
template <class Products, int Depth, int Resident, int Stages>
class MatrixTile {
  using T = typename Products::Element;
  using Left = Panel<T, typename Products::Staged, Products::rows, Depth>;
  using Right = Panel<T, typename Products::Staged, Depth, Products::columns>;

 public:
  static constexpr int rows = Products::rows;
  static constexpr int columns = Products::columns;
  static constexpr int items = Products::items;
  static constexpr int resident_groups = Resident;
  static constexpr int sub_group_items = Products::sub_group_items;
  static constexpr bool is_for_this_target = Products::is_for_this_target;
  static constexpr std::int64_t parts_to_fill_a_device = 256;

  struct Stage {
    Left left;
    Right right;
  };
  using Totals = Sheet<Products, sizeof(Stage[Stages])>;
  union Local {
    Stage stages[Stages];
    Totals totals;
  };

  static void submit(const Stream& stream, std::int64_t count, const ProductParts<T>& parts) {
    launch_tiles<MatrixTile>(stream, count, parts);
  }

  PUMICE_IN_KERNEL MatrixTile(const ProductParts<T>& parts, sycl::nd_item<1> item)
      : parts_(parts),
        group_(item.get_group()),
        id_(static_cast<unsigned>(item.get_local_id(0))),
        part_(parts.part(static_cast<std::int64_t>(item.get_group(0)))),
        depth_left_(part_.end - part_.begin),
        left_(id_),
        right_(id_),
        next_left_(parts.product.a.template at<T>(part_.matrix, part_.top + left_.line(0)) +
                   part_.begin + left_.offset(0)),
        next_right_(parts.product.b.template at<T>(part_.matrix, part_.begin + right_.line(0)) +
                    part_.left + right_.offset(0)),
        products_(item, id_) {}

  PUMICE_IN_KERNEL void run(Local& local) {
    run_stages(group_, *this, local.stages);
    local.totals.drain(group_, products_, 0, [&](int first) PUMICE_IN_KERNEL {
      constexpr int lanes = gpu_lanes<float>;
      constexpr int row_vectors = columns / lanes;
#pragma unroll 1
      for (unsigned i = id_; i < Totals::rows * row_vectors; i += items) {
        const int row = i / row_vectors;
        const int column = i % row_vectors * lanes;
        parts_.template store<lanes>(part_, first + row, column,
                                     local.totals.vector_at(row, column));
      }
    });
  }

  PUMICE_IN_KERNEL unsigned fetch(Stage& next) {
    if (depth_left_ <= 0) return 0;
    const auto depth = static_cast<int>(lesser<std::int64_t>(Depth, depth_left_));
    fetch_lines(left_, next.left, next_left_, parts_.product.a.row_stride, part_.rows, depth);
    fetch_lines(right_, next.right, next_right_, parts_.product.b.row_stride, depth, part_.columns);
    next_left_ += Depth;
    next_right_ += Depth * parts_.product.b.row_stride;
    depth_left_ -= Depth;
    return 1;
  }

  PUMICE_IN_KERNEL void put(Stage& stage, unsigned /*tag*/) const {
    left_.put(stage.left);
    right_.put(stage.right);
  }

  PUMICE_IN_KERNEL void multiply(const Stage& stage, unsigned /*tag*/) {
    products_.template add<Depth>(stage.left, stage.right);
  }

 private:
  template <class Target>
  PUMICE_IN_KERNEL static void fetch_lines(Fetcher<Target, items, Stages>& fetcher, Target& next,
                                           const T* first, std::int64_t stride, int lines,
                                           int length) {
    static_assert(items % Target::line_vectors == 0);
    const int own_lines = fetcher.offset(0) < length ? lines - fetcher.line(0) : 0;
#pragma unroll
    for (int pass = 0; pass < fetcher.passes; ++pass) {
      const int line = pass * (items / Target::line_vectors);
      fetcher.fetch(next, pass, first + line * stride, line < own_lines);
    }
  }

  const ProductParts<T>& parts_;
  sycl::group<1> group_;
  unsigned id_;
  typename ProductParts<T>::Part part_;
  std::int64_t depth_left_;
  Fetcher<Left, items, Stages> left_;
  Fetcher<Right, items, Stages> right_;
  const T* next_left_;
  const T* next_right_;
  Products products_;
};

}  // namespace pumice::detail::sycl_target
