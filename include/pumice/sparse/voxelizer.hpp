#pragma once

// The voxelizer behind `sparse::voxelize`, the runner, tiled runs and the spconv drop-in. Private.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <pumice/sparse/voxelize.hpp>

namespace pumice::detail {

struct PointCounts;

/// How points become voxels. A point's cell is `(position - origin) / size`, rounded. The lists
/// `size`, `origin`, `extent` and `margin` follow the positions' axes.
struct VoxelRecipe {
  enum class Arithmetic : std::uint8_t {
    float64,
    as_positions,  ///< float32 for float32 positions, as in spconv.
    float32,
  };
  enum class Order : std::uint8_t {
    by_cell,        ///< By batch, then by cell along the positions' axes, whatever `axes` says.
    by_appearance,  ///< By each voxel's first point.
    early_by_cell,  ///< As `by_cell`, but the cap keeps the voxels that appear first.
  };
  enum class Features : std::uint8_t {
    mean,    ///< float32 [voxels, channels], summed in float64 in the points' order.
    points,  ///< float32 [voxels, `max_points`, channels]: each voxel's points, then zeros.
  };

  /// One for all axes, or one for each.
  std::vector<double> size{};
  /// Empty for zeros.
  std::vector<double> origin{};
  /// The number of cells from the origin; a point outside them gets no voxel. If it is empty, the
  /// grid is unbounded, and a cell that does not fit in int32 is an error.
  std::vector<int> extent{};
  Arithmetic arithmetic = Arithmetic::float64;
  /// The positions' axis that each coordinate holds. Empty to keep their order.
  std::vector<int> axes{};

  Order order = Order::by_cell;
  /// Keeps the first voxels in that order. The points of the others get no voxel.
  std::optional<std::int64_t> max_voxels{};
  /// Only a voxel's first points make its features. The others still get its row.
  std::optional<std::int64_t> max_points{};

  Features features = Features::mean;
  /// Inserts a channel for each of the positions' axes among the means, starting at this one: the
  /// mean offset from the voxel's centre, in voxels.
  std::optional<int> first_offset{};

  /// Rounds to the nearest cell, and a half to the even one, instead of down.
  bool rounds_to_nearest = false;
  /// Subtracts the least cell along each axis. The grid must be unbounded.
  bool shifts = false;
  /// What the coordinates' extent has beyond `extent`, or else beyond the largest shifted cell.
  std::vector<int> margin{};
};

struct VoxelizedCloud : sparse::Voxels {
  /// int32 [voxels], for `Features::points`: how many points each voxel lists.
  Tensor point_counts;
  /// Whether the cap on voxels left any out.
  bool is_capped = false;

  sparse::Coordinates coordinates_on(Device device) const {
    if (coordinates.device() == device) return coordinates;
    return sparse::Coordinates(coordinates.indices().to(device), coordinates.extent());
  }
};

/// Voxelizes one cloud on its device. The cloud may come whole or in pieces, with the same result
/// bit for bit. Pieces have the shapes and dtypes of `sparse::voxelize`, and each waits twice, or
/// once if the grid is bounded and there is no `batch`.
class PUMICE_API Voxelizer {
 public:
  explicit Voxelizer(VoxelRecipe recipe) : recipe_(std::move(recipe)) {}

  /// Takes a piece that is not the last, and keeps only each voxel's cell and sums. It sorts the
  /// voxels so far again, so a piece should have at least as many points as there are voxels.
  /// The recipe must ask for means in the order of the cells, with no cap on voxels and no shift.
  void add(const Tensor& positions, const Tensor& features,
           const std::optional<Tensor>& batch = {});

  /// Takes the last piece, which may be empty or the whole cloud. `point_rows` is for this piece.
  VoxelizedCloud finish(const Tensor& positions, const Tensor& features,
                        const std::optional<Tensor>& batch = {}) const;

  /// The same for a whole cloud, with counts. Those on the device get the voxelizer's, and the
  /// wait for the number of voxels copies them all to `counts`. Only `capped` comes later.
  VoxelizedCloud finish(const Tensor& positions, const Tensor& features, PointCounts* device_counts,
                        PointCounts& counts) const;

 private:
  struct Piece;

  VoxelRecipe recipe_;
  /// int32 [voxels, 1 + dims], of the pieces so far.
  std::optional<Tensor> cells_;
  /// float64 [voxels, channels + 1]: each voxel's sums, then its number of points.
  std::optional<Tensor> sums_;
};

}  // namespace pumice::detail
