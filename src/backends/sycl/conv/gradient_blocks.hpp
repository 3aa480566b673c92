#pragma once

#include "backends/sycl/conv/operands.hpp"

namespace pumice::detail::sycl_target {

/// The filter gradient for CPU devices, where a work-item is a whole core. Each item owns a block
/// of one share's sums, packs a chunk of pairs in private memory, and multiplies in vector
/// registers.
template <class T>
class GradientBlocks {
 public:
  static constexpr int rows = 132;
  static constexpr int columns = 128;
  static constexpr int chunk = 64;

  static void submit(sycl::handler& commands, const FilterGradientJob& job) {
    const auto items = static_cast<std::size_t>(GradientOperands<T>{{job}}.tiles(rows, columns));
    commands.parallel_for(sycl::nd_range<1>(items, 1), GradientBlocks(job));
  }

  [[sycl::reqd_work_group_size(1)]] void operator()(sycl::nd_item<1> item) const {
    const auto tile =
        operands_.tile(static_cast<std::int64_t>(item.get_global_id(0)), rows, columns);
    if (tile.share.step == 0) return;
    const int panels = ceil_div(tile.columns, panel);
    const int padded_rows = round_up(tile.rows, group_rows);
    Vector sums[rows * columns / panel];
    for (int i = 0; i < padded_rows * panels; ++i) sums[i] = Vector(0);

    Packed packed;
    for (std::int64_t first = tile.share.begin; first < tile.share.end; first += tile.share.step) {
      const auto count = static_cast<int>(lesser<std::int64_t>(chunk, tile.share.end - first));
      for (int k = 0; k < count; ++k) pack(tile, operands_.job.pairs.pair(first + k), k, packed);
      for (int row = 0; row < padded_rows; row += group_rows) {
        for (int p = 0; p < panels; ++p) {
          multiply(packed, count, row, p, sums + row * panels + p, panels);
        }
      }
    }
    for (int row = 0; row < tile.rows; ++row) {
      const auto* row_sums = reinterpret_cast<const T*>(sums + row * panels);
      for (int c = 0; c < tile.columns; ++c) tile.store(row, c, row_sums[c]);
    }
  }

 private:
  static constexpr int panel = 64 / sizeof(T);
  static constexpr int group_rows = 6;
  using Vector = sycl::vec<T, panel>;

  struct Packed {
    T inputs[chunk][rows];
    Vector gradients[chunk][columns / panel + 1];
  };

  explicit GradientBlocks(const FilterGradientJob& job) : operands_{{job}} {}

  void pack(const typename GradientOperands<T>::Tile& tile, Pair pair, int k, Packed& to) const {
    T* inputs = to.inputs[k];
    for (int c = 0; c < round_up(tile.rows, group_rows); ++c) inputs[c] = 0;
    operands_.add_input(pair.entry, tile.first_in, tile.rows, inputs);
    to.gradients[k][(tile.columns - 1) / panel] = Vector(0);
    const T* gradient = operands_.gradient_row(pair) + tile.first_out;
    for (int c = 0; c < tile.columns; ++c) reinterpret_cast<T*>(to.gradients[k])[c] = gradient[c];
  }

  static void multiply(const Packed& packed, int count, int row, int p, Vector* sums, int panels) {
    Vector products[group_rows];
#pragma unroll
    for (Vector& product : products) product = Vector(0);
#pragma unroll 2
    for (int k = 0; k < count; ++k) {
#pragma unroll
      for (int r = 0; r < group_rows; ++r) {
        products[r] =
            sycl::fma(Vector(packed.inputs[k][row + r]), packed.gradients[k][p], products[r]);
      }
    }
#pragma unroll
    for (int r = 0; r < group_rows; ++r) sums[r * panels] += products[r];
  }

  GradientOperands<T> operands_;
};

}  // namespace pumice::detail::sycl_target
