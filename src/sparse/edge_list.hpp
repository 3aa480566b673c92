#pragma once

// From CSR lists to tap tables. Nothing here waits, and no content can make it go out of bounds.

#include <memory>

#include "kernels/geometry/lists.hpp"
#include "sparse/cells.hpp"
#include "sparse/maps/tap_table.hpp"

namespace pumice::detail {

/// Contiguous tensors, in the dtypes of IntegerArray. The splits are int64.
struct EdgeList {
  Tensor index;
  Tensor tap;
  Tensor splits;
  std::int64_t sources;
  GridWindow window;

  std::int64_t rows() const { return splits.size() - 1; }
  ListRows from_row(std::int64_t first, const std::uint32_t* refused = nullptr) const {
    return {{index.data(), index.dtype()},
            {tap.data(), tap.size() > 0 ? tap.dtype() : index.dtype()},
            splits.data<std::int64_t>(),
            first,
            sources,
            window.taps(),
            refused};
  }
};

/// A ListFindings on the device, with nothing found yet.
class DeviceFindings {
 public:
  explicit DeviceFindings(const Stream& stream);
  ListFindings* words() const { return static_cast<ListFindings*>(words_.data()); }
  /// Waits.
  ListFindings read(const Stream& stream) const;

 private:
  Tensor words_;
};

struct LinkedRows {
  Tensor entries;
  Tensor links;
  Tensor weights{};  ///< One for each edge, or empty for all ones.
};

/// Chains the edges of `count` rows of `rows`.
LinkedRows link_rows(const Stream& stream, const ListRows& rows, std::int64_t count,
                     std::int64_t edges, ListFindings* findings);

struct Inversion {
  Tensor order;   ///< int32 [edges]: by source, and in list order within each.
  Tensor owners;  ///< int32 [edges]: the row that each of those edges was in.
  Tensor splits;  ///< int64 [sources + 1]. Edges without a source lie past the last.
};

/// `findings` may be null, where edges without a source are expected.
Inversion invert(const Stream& stream, const EdgeList& list, ListFindings* findings);

/// The table of a checked list with its ends swapped. `weights` has one for each edge, or is empty.
std::unique_ptr<TapTable> link_inverted(const Stream& stream, const EdgeList& list,
                                        const Tensor& weights);

/// `values[order]`, where `values` is [edges, ...] or empty, and `order` is an Inversion's.
Tensor in_order(const Tensor& values, const Tensor& order);

}  // namespace pumice::detail
