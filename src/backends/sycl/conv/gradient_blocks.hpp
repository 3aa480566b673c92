#pragma once

#include "backends/sycl/blocks.hpp"
#include "backends/sycl/conv/gradient_parts.hpp"
#include "backends/sycl/conv/operands.hpp"

namespace pumice::detail::sycl_target {

/// The filter gradient for CPU devices. Each item owns a block of one split's sums, packs a chunk
/// of pairs in private memory, and multiplies in vector registers.
template <class T>
class GradientBlocks {
 public:
  static constexpr int chunk = 64;

  static void submit(const Stream& stream, const FilterGradientJob& job) {
    launch_blocks(stream, Part::count(job, side, side), GradientBlocks(job));
  }

  PUMICE_IN_KERNEL void operator()(std::int64_t index) const {
    const Part part(operands_.job, static_cast<std::uint32_t>(index), side, side);
    if (part.split.step == 0) return;
    const int panels = ceil_div(part.columns, lanes);
    const int padded_rows = round_up(part.rows, Group::rows);
    Sums sums[round_up(side, Group::rows) * side / lanes];
    for (int i = 0; i < padded_rows * panels; ++i) sums[i] = 0;

    Packed packed;
    for (std::int64_t first = part.split.begin; first < part.split.end; first += part.split.step) {
      const auto count = static_cast<int>(lesser<std::int64_t>(chunk, part.split.end - first));
      for (int k = 0; k < count; ++k) pack(part, operands_.job.pairs.pair(first + k), k, packed);
      for (int row = 0; row < padded_rows; row += Group::rows) {
        for (int p = 0; p < panels; ++p) {
          multiply(packed, count, row, p, sums + row * panels + p, panels);
        }
      }
    }
    for (int row = 0; row < part.rows; ++row) {
      for (int c = 0; c < part.columns; c += lanes) {
        Run<T, lanes>::store(part.sums + row * part.stride + c, part.columns - c,
                             sums[row * panels + c / lanes]);
      }
    }
  }

 private:
  using Group = RowGroup<T>;
  using Sums = typename Group::Sums;
  using Part = GradientPart<T>;
  static constexpr int lanes = cpu_lanes<T>;
  static constexpr int side = 128;

  /// The extra vector fills out the last group of rows, and spreads the pairs over the cache.
  struct Packed {
    Sums inputs[chunk][side / lanes + 1];
    Sums gradients[chunk][side / lanes + 1];
  };

  explicit GradientBlocks(const FilterGradientJob& job) : operands_{job} {}

  PUMICE_IN_KERNEL void pack(const Part& part, Pair pair, int k, Packed& to) const {
    for (int c = 0; c < part.rows; c += lanes) {
      to.inputs[k][c / lanes] =
          operands_.template input<lanes>(pair.entry, part.first_in + c, part.rows - c);
    }
    to.inputs[k][ceil_div(part.rows, lanes)] = 0;
    const T* gradient = static_cast<const T*>(operands_.job.gradient) +
                        pair.output * operands_.job.gradient_stride + part.first_out;
    for (int c = 0; c < part.columns; c += lanes) {
      to.gradients[k][c / lanes] = Run<T, lanes>::load(gradient + c, part.columns - c);
    }
  }

  static void multiply(const Packed& packed, int count, int row, int p, Sums* sums, int panels) {
    const Group group(
        count,
        [&](int r, std::int64_t k) {
          return reinterpret_cast<const T*>(packed.inputs[k])[row + r];
        },
        [&](std::int64_t k) { return packed.gradients[k][p]; });
#pragma unroll
    for (int r = 0; r < Group::rows; ++r) sums[r * panels] += group.products[r];
  }

  InputOperands<T, FilterGradientJob> operands_;
};

}  // namespace pumice::detail::sycl_target
