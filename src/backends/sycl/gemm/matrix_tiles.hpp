#pragma once

#include "backends/sycl/gemm/operands.hpp"
#include "backends/sycl/tiles/launch.hpp"
#include "backends/sycl/tiles/nvidia.hpp"
#include "backends/sycl/tiles/panels.hpp"
#include "backends/sycl/tiles/sheet.hpp"

namespace pumice::detail::sycl_target {

/// The product on matrix units. The operands' rows are whole, aligned vectors, with zeros after the
/// left one's last column. A group may have its core to itself, so it moves later stages a little
/// at a time, between the steps of its products. With two stages they pass through registers, and
/// with more they are copied straight to local memory.
template <class Products, int Steps, int Resident, int Stages>
class MatrixTile {
  using T = typename Products::Element;
  static constexpr int depth = Steps * Products::step_depth;
  using Left = Panel<T, typename Products::Staged, Products::rows, depth>;
  using Right = Panel<T, typename Products::Staged, depth, Products::columns>;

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
    multiply(local.stages);
    local.totals.drain(group_, products_, 0,
                       [&](int first) PUMICE_IN_KERNEL { store(local.totals, first); });
  }

 private:
  static constexpr bool is_direct = Stages > 2;
  static_assert(Steps % 2 == 0);

  PUMICE_IN_KERNEL void multiply(Stage (&stages)[Stages]) {
    if constexpr (!is_direct) move_on(nullptr, 0, 1);
#pragma unroll
    for (int stage = 0; stage < Stages - 1; ++stage) move_on(&stages[stage], 0, 1);
    wait_for_next_stage();
    // Each step loads the next one's factors, so the barrier comes before a stage's last products.
    typename Products::Step factors[2];
    products_.load(factors[0], stages[0].left, stages[0].right, 0);
    constexpr int stages_ahead = is_direct ? Stages - 1 : 2;
    int turn = 0;
    int spare = Stages - 1;
#pragma unroll 1
    while (depth_left_ > -stages_ahead * depth) {
      const int next = turn + 1 == Stages ? 0 : turn + 1;
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        const bool is_last = step + 1 == Steps;
        if (is_last) wait_for_next_stage();
        const Stage& stage = stages[is_last ? next : turn];
        products_.load(factors[(step + 1) % 2], stage.left, stage.right,
                       (step + 1) % Steps * Products::step_depth);
        if (!is_last) move_on(&stages[spare], step, Steps - 1);
        products_.add(factors[step % 2]);
        if (!is_direct || is_last) products_.meet();
      }
      spare = turn;
      turn = next;
    }
    if constexpr (is_direct) wait_for_copies<0>();
  }

  PUMICE_IN_KERNEL void wait_for_next_stage() const {
    if constexpr (is_direct) wait_for_copies<Stages - 2>();
    sycl::group_barrier(group_);
  }

  PUMICE_IN_KERNEL void store(const Totals& totals, int first_row) const {
    constexpr int lanes = gpu_lanes<T>;
    constexpr int part = gpu_lanes<float>;
    constexpr int row_vectors = columns / lanes;
#pragma unroll 2
    for (unsigned i = id_; i < Totals::rows * row_vectors; i += items) {
      const auto row = static_cast<int>(i / row_vectors);
      const auto column = static_cast<int>(i % row_vectors * lanes);
      Vector<float, lanes> sums;
#pragma unroll
      for (int c = 0; c < lanes; ++c)
        sums[c] = totals.vector_at(row, column + c / part * part)[c % part];
      parts_.template store<lanes>(part_, first_row + row, column, sums);
    }
  }

  /// Does one of `shares` of the work of filling a stage, and of fetching the one after it if they
  /// pass through registers.
  template <class Next>
  PUMICE_IN_KERNEL void move_on(Next next, int share, int shares) {
    const auto present = static_cast<int>(lesser<std::int64_t>(depth, depth_left_));
    const auto move = [&]<class Target>(Fetcher<Target, items>& fetcher,
                                        [[maybe_unused]] Target Stage::* panel, int first_share,
                                        const T* first, std::int64_t stride, int lines,
                                        int length) PUMICE_IN_KERNEL {
      static_assert(items % Target::line_vectors == 0);
      const int own_lines = fetcher.offset(0) < length ? lines - fetcher.line(0) : 0;
#pragma unroll
      for (int pass = 0; pass < fetcher.passes; ++pass) {
        if ((first_share + pass) % shares != share) continue;
        const int line = pass * (items / Target::line_vectors);
        if constexpr (is_direct) {
          start_copy(&(next->*panel).at[fetcher.line(pass)][fetcher.offset(pass)],
                     first + line * stride, line < own_lines);
        } else {
          if constexpr (!std::is_null_pointer_v<Next>) fetcher.put_pass(next->*panel, pass);
          fetcher.fetch(pass, first + line * stride, line < own_lines);
        }
      }
    };
    const Product<T>& product = parts_.product;
    move(left_, &Stage::left, 0, next_left_, product.a.row_stride, part_.rows, present);
    move(right_, &Stage::right, left_.passes, next_right_, product.b.row_stride, present,
         part_.columns);
    if (share + 1 < shares) return;
    if constexpr (is_direct) close_batch_of_copies();
    next_left_ += depth;
    next_right_ += depth * product.b.row_stride;
    depth_left_ -= depth;
  }

  const ProductParts<T>& parts_;
  sycl::group<1> group_;
  unsigned id_;
  typename ProductParts<T>::Part part_;
  std::int64_t depth_left_;  ///< To fetch.
  Fetcher<Left, items> left_;
  Fetcher<Right, items> right_;
  const T* next_left_;
  const T* next_right_;
  Products products_;
};

}  // namespace pumice::detail::sycl_target
