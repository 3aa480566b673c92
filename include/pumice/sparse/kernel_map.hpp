#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <pumice/sparse/coordinates.hpp>

namespace pumice::detail {
class MapTables;
}

namespace pumice::sparse {

/// A layer's geometry. Each list has one value for each axis, or a single value for all of them.
/// Along an axis, tap t links `coarse * stride - padding + t * dilation` on the fine grid to
/// `coarse`. Taps are numbered with the last axis fastest; there may be 4096 of them.
struct Window {
  std::vector<int> size{3};
  std::vector<int> stride{1};
  std::vector<int> padding{0};
  std::vector<int> dilation{1};
};

/// Which outputs a strided layer has.
enum class OutputRule {
  reached,  ///< Every site that a tap links to an input, inside the grid if bounded. As in spconv.
  cells,    ///< Each distinct `floor(input / stride)`. As in MinkowskiEngine.
};

/// For each tap and output row, an input row or none. Maps are cached with their input coordinates
/// by geometry, so asking again costs nothing. New rows are sorted by batch, then coordinates.
class PUMICE_API KernelMap {
 public:
  const Coordinates& inputs() const { return inputs_; }
  const Coordinates& outputs() const { return outputs_; }
  int taps() const;
  /// int32 [taps, output rows], read-only: an input row, or -1.
  Tensor table() const;

  /// The same pairs with their ends swapped: the map of the inverse convolution, which restores
  /// this map's input rows in their order. A repeated row gets what its first does.
  KernelMap inverse() const;

 private:
  friend class detail::MapTables;
  KernelMap(Coordinates inputs, Coordinates outputs, std::shared_ptr<detail::MapTables> tables,
            bool swapped)
      : inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        tables_(std::move(tables)),
        swapped_(swapped) {}

  Coordinates inputs_;
  Coordinates outputs_;
  std::shared_ptr<detail::MapTables> tables_;
  bool swapped_;
};

/// The outputs are the inputs, in order. Tap t reads `output + (t - (size - 1) / 2) * dilation`.
/// Where a coordinate repeats, neighbours read its first row, and each row's centre tap reads that
/// row itself. Does not wait.
PUMICE_API KernelMap submanifold_map(const Coordinates& coordinates,
                                     const std::vector<int>& size = {3},
                                     const std::vector<int>& dilation = {1});

/// From the fine grid to new rows on the coarse one; with stride 1, a regular convolution. Waits
/// once, for the row count.
PUMICE_API KernelMap strided_map(const Coordinates& inputs, const Window& window,
                                 OutputRule rule = OutputRule::reached);

/// From the coarse grid to every fine site that a tap reaches: a generative convolution. Waits
/// once, for the row count.
PUMICE_API KernelMap transposed_map(const Coordinates& inputs, const Window& window);

/// From `fine` to the given rows of `coarse`; its inverse is a transposed convolution onto given
/// rows. Does not wait.
PUMICE_API KernelMap map_between(const Coordinates& fine, const Coordinates& coarse,
                                 const Window& window);

}  // namespace pumice::sparse
