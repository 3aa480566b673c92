#include "survey/spills.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "core/integer_math.hpp"

namespace pumice::detail {
namespace {

/// The voxel is not stored, but found again from the position.
constexpr std::int64_t point_bytes = offsetof(SpilledPoint, voxel);
/// The buffer is small, since many spills are written at once.
constexpr std::int64_t buffer_bytes = 1 << 15;

/// Returns whether the grid holds the point.
bool set_voxel(SpilledPoint& point, const VoxelGrid<double>& grid, const ModelFile& model) {
  bool is_inside = true;
  for (int column = 0; column < 3; ++column) {
    const int axis = model.recipe.voxels.axes[column];
    const std::int64_t cell = grid.cell_of(point.position[axis], axis);
    is_inside &= grid.holds(cell, axis);
    point.voxel[column] = static_cast<std::int32_t>(cell);
  }
  return is_inside;
}

}  // namespace

LeftOut for_each_usable_point(const ModelFile& model, DType dtype, const PointCloud& piece,
                              std::string_view units, std::int64_t first_row,
                              const PointSink& sink) {
  check_recipe_allows_tiles(model);
  PreparedPoints inputs(model, piece, Device(), dtype, units);
  inputs.count(first_row);
  const Tensor positions = inputs.positions.astype(DType::float64);
  const auto* position = positions.data<double>();
  const auto* values = inputs.features.data<float>();
  const std::int64_t channels = inputs.features.shape(1);
  const auto grid = grid_of<double>(model.recipe.voxels, 3);
  for (std::int64_t row = 0; row < piece.size(); ++row, position += 3, values += channels) {
    if (std::isnan(position[0])) continue;
    SpilledPoint point{first_row + row, {position[0], position[1], position[2]}};
    if (!set_voxel(point, grid, model)) {
      fail(ErrorKind::value, out_of_range_message(model.recipe.voxels, point.row, point.position));
    }
    sink(point, values);
  }
  return inputs.left_out;
}

PointSpill::PointSpill(const ModelFile& model, const std::filesystem::path& folder)
    : model_(model),
      grid_(grid_of<double>(model.recipe.voxels, 3)),
      record_bytes_(point_bytes + 4 * std::ssize(model.features.point_channels)),
      file_(folder) {
  check_recipe_allows_tiles(model);
}

void PointSpill::add(const SpilledPoint& point, const float* channels) {
  if (pending_.empty()) pending_.reserve(buffer_bytes + record_bytes_);
  pending_.append(reinterpret_cast<const char*>(&point), point_bytes);
  pending_.append(reinterpret_cast<const char*>(channels), record_bytes_ - point_bytes);
  if (std::ssize(pending_) < buffer_bytes) return;
  file_.append(pending_);
  pending_.clear();
}

void PointSpill::finish() {
  file_.append(pending_);
  std::string().swap(pending_);
}

SpilledPoint PointSpill::load_point(const char* record) const {
  SpilledPoint point;
  std::memcpy(&point.row, record, sizeof point.row);
  std::memcpy(point.position.data(), record + sizeof point.row, sizeof point.position);
  set_voxel(point, grid_, model_);
  return point;
}

void PointSpill::for_each(const PointSink& sink) const {
  const std::int64_t batch_bytes = round_up(8 * buffer_bytes, record_bytes_);
  std::vector<float> batch(batch_bytes / 4);
  for (std::int64_t start = 0; start < file_.size(); start += batch_bytes) {
    const std::int64_t bytes = std::min(batch_bytes, file_.size() - start);
    file_.read(start, bytes, batch.data());
    for (std::int64_t at = 0; at < bytes; at += record_bytes_) {
      const float* record = batch.data() + at / 4;
      sink(load_point(reinterpret_cast<const char*>(record)), record + point_bytes / 4);
    }
  }
}

SpilledPoint PointSpill::at(std::int64_t index) const {
  std::array<char, point_bytes> record{};
  file_.read(index * record_bytes_, point_bytes, record.data());
  return load_point(record.data());
}

ScoreSpill::ScoreSpill(std::int64_t rows, std::int64_t channels, std::int64_t chunk_bytes,
                       const std::filesystem::path& folder)
    : channels_(channels),
      record_bytes_(4 + 4 * channels),
      chunk_rows_(std::min(rows, chunk_bytes / record_bytes_) + 1),
      file_(folder),
      filled_(ceil_div(rows, chunk_rows_)) {}

void ScoreSpill::add(std::int64_t row, const float* scores) {
  if (row / chunk_rows_ != pending_chunk_ || std::ssize(pending_) >= buffer_bytes) flush();
  pending_chunk_ = row / chunk_rows_;
  const auto place = static_cast<std::int32_t>(row % chunk_rows_);
  pending_.append(reinterpret_cast<const char*>(&place), sizeof place);
  pending_.append(reinterpret_cast<const char*>(scores), 4 * channels_);
}

void ScoreSpill::flush() {
  if (pending_.empty()) return;
  std::int32_t& filled = filled_[pending_chunk_];
  file_.write((pending_chunk_ * chunk_rows_ + filled) * record_bytes_, pending_);
  filled += static_cast<std::int32_t>(std::ssize(pending_) / record_bytes_);
  pending_.clear();
}

void ScoreSpill::load_chunk(std::int64_t chunk) {
  std::string records(filled_[chunk] * record_bytes_, '\0');
  file_.read(chunk * chunk_rows_ * record_bytes_, std::ssize(records), records.data());
  // A row without a score gets the same NaN as in a whole run.
  loaded_.assign(chunk_rows_ * channels_, std::bit_cast<float>(UINT32_MAX));
  for (std::size_t at = 0; at < records.size(); at += record_bytes_) {
    std::int32_t place = 0;
    std::memcpy(&place, &records[at], sizeof place);
    std::memcpy(&loaded_[place * channels_], &records[at + sizeof place], 4 * channels_);
  }
  loaded_chunk_ = chunk;
}

Tensor ScoreSpill::read(std::int64_t first, std::int64_t count) {
  flush();
  Tensor scores = empty({count, channels_});
  auto* target = scores.data<float>();
  for (std::int64_t row = first; row < first + count;) {
    if (row / chunk_rows_ != loaded_chunk_) load_chunk(row / chunk_rows_);
    const std::int64_t place = row % chunk_rows_;
    const std::int64_t rows = std::min(chunk_rows_ - place, first + count - row);
    target = std::copy_n(&loaded_[place * channels_], rows * channels_, target);
    row += rows;
  }
  return scores;
}

}  // namespace pumice::detail
