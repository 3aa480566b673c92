#pragma once

#include "backends/sycl/blocks.hpp"
#include "backends/sycl/conv/operands.hpp"

namespace pumice::detail::sycl_target {

/// The kernel for CPU devices. Each item sums a block of rows and a slab of channels in private
/// memory. For each tap it lists the rows that have one, and multiplies those six at a time in
/// vector registers.
template <class T>
class ItemBlocks {
 public:
  static constexpr int panel = cpu_lanes<T>;

  static void submit(const Stream& stream, const ConvJob& job) {
    const int panels = job.variant.filter.panels(job.problem.out_channels);
    const int slabs = ceil_div(panels, most_slab_panels);
    const std::int64_t items = ceil_div(job.problem.rows, block_rows) * slabs;
    launch_blocks(stream, items, ItemBlocks(job, slabs, ceil_div(panels, slabs)));
  }

  PUMICE_IN_KERNEL void operator()(std::int64_t id) const {
    const ConvJob& job = operands_.job;
    const std::int64_t first_row = id / slabs_ * block_rows;
    const auto rows =
        static_cast<int>(lesser<std::int64_t>(block_rows, job.problem.rows - first_row));
    const int first_panel = static_cast<int>(id % slabs_) * slab_panels_;
    const int panels =
        lesser(slab_panels_, job.variant.filter.panels(job.problem.out_channels) - first_panel);

    // One row more, which takes the products that only fill out a group.
    Sums sums[(block_rows + 1) * most_slab_panels];
    for (int i = 0; i < (rows + 1) * panels; ++i) sums[i] = 0;
    for (int tap = 0; tap < job.problem.taps; ++tap) {
      Pairs pairs;
      const int count = list_pairs(pairs, tap, first_row, rows);
      for (int first = 0; first < count; first += group_rows) {
        multiply(pairs, first, operands_.weights(tap, first_panel), panels, sums);
      }
    }
    for (int row = 0; row < rows; ++row) {
      for (int p = 0; p < panels; ++p) {
        operands_.template finish<panel>(first_row + row, (first_panel + p) * panel,
                                         sums[row * panels + p]);
      }
      if (job.epilogue.has_rare_activation()) {
        operands_.activate_stored(first_row + row, first_panel * panel, panels * panel);
      }
    }
  }

 private:
  using Sums = typename RowGroup<T>::Sums;
  static constexpr int block_rows = 256;
  static constexpr int most_slab_panels = 8;
  static constexpr int group_rows = RowGroup<T>::rows;
  static constexpr int mixed_channels = 256;

  struct Pairs {
    std::int32_t source[block_rows + group_rows];
    std::int32_t target[block_rows + group_rows];
  };

  ItemBlocks(const ConvJob& job, int slabs, int slab_panels)
      : operands_{{job}}, slabs_(slabs), slab_panels_(slab_panels) {}

  PUMICE_IN_KERNEL int list_pairs(Pairs& pairs, int tap, std::int64_t first_row, int rows) const {
    const ConvJob& job = operands_.job;
    int count = 0;
    for (int row = 0; row < rows; ++row) {
      const auto source = static_cast<std::int32_t>(
          job.table != nullptr ? job.table[tap * job.problem.rows + first_row + row]
                               : first_row + row);
      pairs.source[count] = source;
      pairs.target[count] = row;
      count += source >= 0 ? 1 : 0;
    }
    for (int i = count; i < count + group_rows; ++i) {
      pairs.source[i] = pairs.source[0];
      pairs.target[i] = rows;
    }
    return count;
  }

  PUMICE_IN_KERNEL void multiply(const Pairs& pairs, int first, const T* slab, int panels,
                                 Sums* sums) const {
    const int depth = operands_.job.problem.in_channels;
    const auto* weights = reinterpret_cast<const Sums*>(slab);
    const T* inputs[group_rows];
    if (operands_.job.chains.links == nullptr) {
#pragma unroll
      for (int r = 0; r < group_rows; ++r) inputs[r] = operands_.input_row(pairs.source[first + r]);
      return multiply_rows(inputs, depth, weights, panels, pairs.target + first, sums);
    }
    Sums mixed[group_rows][mixed_channels / panel];
    for (int channel = 0; channel < depth; channel += mixed_channels) {
      const int count = lesser(mixed_channels, depth - channel);
      for (int r = 0; r < group_rows; ++r) {
        for (int c = 0; c < count; c += panel) {
          mixed[r][c / panel] =
              operands_.template input<panel>(pairs.source[first + r], channel + c, count - c);
        }
        inputs[r] = reinterpret_cast<const T*>(mixed[r]);
      }
      multiply_rows(inputs, count, weights + channel, panels, pairs.target + first, sums);
    }
  }

  PUMICE_IN_KERNEL void multiply_rows(const T* const (&inputs)[group_rows], std::int64_t channels,
                                      const Sums* weights, int panels, const std::int32_t* targets,
                                      Sums* sums) const {
    for (int p = 0; p < panels; ++p, weights += operands_.job.problem.in_channels) {
      const RowGroup<T> group(
          channels, [&](int r, std::int64_t k) { return inputs[r][k]; },
          [&](std::int64_t k) { return weights[k]; });
#pragma unroll
      for (int r = 0; r < group_rows; ++r) sums[targets[r] * panels + p] += group.products[r];
    }
  }

  ConvOperands<T> operands_;
  int slabs_;
  int slab_panels_;
};

}  // namespace pumice::detail::sycl_target
