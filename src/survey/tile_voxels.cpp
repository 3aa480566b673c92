#include "survey/tile_voxels.hpp"

#include <bit>

#include "survey/tile_plan.hpp"

namespace pumice::detail {

TileVoxels::TileVoxels(const ModelFile& model, const PointSpill& points, const Box& box) {
  find_voxels(points, box);
  average(model, points, box);
}

std::int32_t& TileVoxels::slot_of(const Voxel& voxel) const {
  auto* slots = slots_.data<std::int32_t>();
  const std::uint64_t mask = slots_.size() - 1;
  std::uint64_t at = hash_of(voxel) & mask;
  while (slots[at] >= 0 && rows()[slots[at]].voxel != voxel) at = (at + 1) & mask;
  return slots[at];
}

void TileVoxels::resize(std::int64_t count, std::int64_t capacity) {
  if (capacity > INT32_MAX) fail(ErrorKind::out_of_memory, "a tile has too many voxels");
  const Tensor resized = empty({capacity, 4}, DType::int32);
  std::copy_n(rows(), count, static_cast<Row*>(resized.data()));
  indices_ = resized;
  const auto slots = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * capacity));
  slots_ = empty({slots}, DType::int32);
  std::fill_n(slots_.data<std::int32_t>(), slots, -1);
  for (std::int32_t row = 0; row < count; ++row) slot_of(rows()[row].voxel) = row;
}

void TileVoxels::find_voxels(const PointSpill& points, const Box& box) {
  std::int32_t count = 0;
  std::int64_t capacity = 1 << 8;
  resize(0, capacity);
  points.for_each([&](const SpilledPoint& point, const float* /*channels*/) {
    if (!box.contains(point.voxel)) return;
    std::int32_t& slot = slot_of(point.voxel);
    if (slot >= 0) return;
    slot = count;
    rows()[count++] = {0, point.voxel};
    if (count == capacity) resize(count, capacity *= 4);
  });
  std::ranges::sort(rows(), rows() + count, {}, &Row::voxel);
  resize(count, count);
}

void TileVoxels::average(const ModelFile& model, const PointSpill& points, const Box& box) {
  const std::int64_t offsets = model.features.first_offset >= 0 ? 3 : 0;
  const std::int64_t channels = std::ssize(model.features.names);
  // Each row ends with its number of points.
  const Tensor totals = zeros({size(), channels + 1}, DType::float64);
  auto* all_sums = totals.data<double>();
  points.for_each([&](const SpilledPoint& point, const float* values) {
    if (!box.contains(point.voxel)) return;
    double* sums = all_sums + row_of(point.voxel) * (channels + 1);
    for (std::int64_t column = 0; column < offsets; ++column) {
      const int axis = model.axes[column];
      sums[axis] += point.position[axis] - (point.voxel[column] + 0.5);
    }
    for (std::int64_t i = offsets; i < channels; ++i) sums[i] += values[i - offsets];
    ++sums[channels];
  });
  const Tensor means = empty({size(), channels});
  auto* mean = means.data<float>();
  for (const double* sums = all_sums; sums != all_sums + totals.size(); sums += channels + 1) {
    const double share = 1 / sums[channels];
    for (std::int64_t i = 0; i < channels; ++i) *mean++ = static_cast<float>(sums[i] * share);
  }
  features_ = place_offsets(model.features, means);
}

}  // namespace pumice::detail
