#include "model/points.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include <pumice/io/labelling.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "io/exclusions.hpp"
#include "io/text.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/cells.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

using Kind = PositionStep::Kind;
using Steps = std::vector<PositionStep>;

constexpr int axes = 3;

/// Sets each step's rounding as NumPy has it, where the bounds of a clip are a float64 array and so
/// widen the positions. Returns the positions' dtype after the last.
DType settle_dtypes(Steps& steps, DType dtype) {
  for (PositionStep& step : steps) {
    if (step.kind == Kind::clip) dtype = DType::float64;
    step.is_float32 = dtype == DType::float32;
  }
  return dtype;
}

/// Leaves out the points that are well outside the grid, whose features then need not fit.
PositionStep crop_around(const VoxelRecipe& voxels) {
  PositionStep step{.kind = Kind::crop};
  for (int axis = 0; axis < axes; ++axis) {
    const double span = voxels.extent[axis] * voxels.size[axis];
    const double slack = voxels.size[axis] + 1e-6 * (std::abs(voxels.origin[axis]) + span);
    step.low[axis] = voxels.origin[axis] - slack;
    step.high[axis] = voxels.origin[axis] + span + slack;
  }
  return step;
}

/// Leaves out the points that an unbounded grid cannot hold, with a wide margin.
PositionStep crop_to_reach(const VoxelRecipe& voxels) {
  PositionStep step{.kind = Kind::crop};
  for (int axis = 0; axis < axes; ++axis) {
    const double origin = voxels.origin.empty() ? 0 : voxels.origin[axis];
    step.low[axis] = origin - 0x1p30 * voxels.size[axis];
    step.high[axis] = origin + 0x1p30 * voxels.size[axis];
  }
  return step;
}

/// Runs `job`, whose steps and channels are still to be set. Returns the block on the device that
/// holds them, after the counts.
Tensor run_steps(const Stream& stream, std::int64_t points, PreparePoints job, const Steps& steps,
                 const std::vector<ChannelSource>& channels) {
  const std::size_t steps_at = round_up(sizeof(PointCounts), alignof(PositionStep));
  const std::size_t channels_at = steps_at + steps.size() * sizeof(PositionStep);
  std::vector<std::byte> bytes(steps_at);
  for (const auto part : {std::as_bytes(std::span(steps)), std::as_bytes(std::span(channels))}) {
    bytes.insert(bytes.end(), part.begin(), part.end());
  }
  Tensor plan = Tensor::from_host(bytes.data(), {std::ssize(bytes)}, DType::uint8, stream.device());
  auto* start = static_cast<std::byte*>(plan.data());
  auto* device_steps = reinterpret_cast<PositionStep*>(start + steps_at);
  job.counts = reinterpret_cast<PointCounts*>(start);
  job.points.steps = device_steps;
  job.points.channels = reinterpret_cast<const ChannelSource*>(start + channels_at);
  job.points.channel_count = static_cast<int>(channels.size());
  for (int& done = job.points.step_count = 0; done < std::ssize(steps); ++done) {
    if (steps[done].kind != Kind::center) continue;
    for_each_item(stream, ceil_div(points, FindExtremes::points_per_item),
                  FindExtremes{job.points, points, device_steps + done});
  }
  for_each_item(stream, points, job);
  return plan;
}

/// Counts the withheld and noise points, and makes their x NaN.
void exclude_points(const PointCloud& cloud, const Tensor& positions, LeftOut& left_out) {
  const std::vector<Exclusion> exclusions = find_exclusions(cloud);
  const RealRows rows = real_rows(positions);
  for (std::int64_t point = 0; point < cloud.size(); ++point) {
    if (exclusions[point] == Exclusion::none) continue;
    ++(exclusions[point] == Exclusion::withheld ? left_out.withheld : left_out.noise);
    rows.store(point, 0, std::numeric_limits<double>::quiet_NaN());
  }
}

ChannelSource reading(const PointChannel& channel, int column) {
  ChannelSource source = channel.source;
  if (column < 0) return source;
  source.kind = ChannelSource::Kind::field;
  source.column = column;
  return source;
}

/// Whether an array has a column that marks points as withheld or as noise.
bool has_exclusions(const PointCloud& sample) {
  return find_asprs_classes(sample) != nullptr || sample.find("withheld") != nullptr;
}

}  // namespace

PreparedPoints::PreparedPoints(const ModelFile& model, const PointCloud& cloud, Device device,
                               DType dtype, std::string_view units)
    : model_(model), device_(device), dtype_(dtype) {
  read_cloud(cloud, units);
}

PreparedPoints::PreparedPoints(const ModelFile& model, const Tensor& points, Device device,
                               DType dtype, std::string_view units)
    : model_(model), device_(device), dtype_(dtype) {
  const bool is_real = points.dtype() == DType::float32 || points.dtype() == DType::float64;
  if (is_real && points.ndim() == 2 &&
      points.shape(1) >= axes + std::ssize(model.features.required_fields)) {
    read_array(points, units);
  } else {
    read_cloud(name_columns(model.features, points), units);
  }
}

PreparedPoints::PreparedPoints(const ModelFile& model, UnpackedPoints points, DType dtype)
    : positions(std::move(points.positions)),
      features(std::move(points.features)),
      model_(model),
      device_(positions.device()),
      dtype_(dtype),
      skips_wild_points_(true) {
  Steps steps = model.recipe.before;
  if (points.crop) steps.insert(steps.begin(), *points.crop);
  prepare_copies(std::move(points.found), std::move(steps));
}

void PreparedPoints::read_cloud(const PointCloud& cloud, std::string_view units) {
  const std::vector<PointChannel>& wanted = model_.features.point_channels;
  positions = positions_in_metres(cloud, units);
  FoundFields found = find_fields(model_.features, cloud);
  features = empty({cloud.size(), std::ssize(wanted)});
  for (int i = 0; i < std::ssize(wanted); ++i) {
    const int field = found.positions[i];
    if (field >= 0) copy_field(wanted[i], cloud.fields()[field].values, select(features, 1, i));
  }
  exclude_points(cloud, positions, left_out);
  prepare_copies(std::move(found), model_.recipe.before);
}

/// The positions and the features are copies of the caller's, so the kernel can work in place.
void PreparedPoints::prepare_copies(FoundFields found, Steps steps) {
  const std::vector<PointChannel>& wanted = model_.features.point_channels;
  std::vector<ChannelSource> channels(wanted.size());
  for (int i = 0; i < std::ssize(wanted); ++i) {
    channels[i] = reading(wanted[i], found.positions[i] >= 0 ? i : -1);
  }
  warnings = std::move(found.warnings);
  positions = positions.to(device_).astype(settle_dtypes(steps, positions.dtype()));
  features = features.to(device_);
  prepare(positions, features, std::move(steps), channels);
}

void PreparedPoints::read_array(const Tensor& points, std::string_view units) {
  const InputFeatures& wanted = model_.features;
  // Only the checks on a field's values need a sample, which on a device costs a wait.
  const PointCloud sample =
      name_columns(wanted, reads_values(wanted) ? sample_rows(points) : slice(points, 0, 0, 0));
  if (has_exclusions(sample)) return read_cloud(name_columns(wanted, points), units);
  FoundFields found = find_fields(wanted, sample);
  std::vector<ChannelSource> channels(found.positions.size());
  std::ranges::transform(wanted.point_channels, found.positions, channels.begin(), reading);
  warnings = std::move(found.warnings);

  const auto [horizontal, vertical] = unit_lengths({}, units);
  const bool converts = horizontal != 1 || vertical != 1;
  Steps steps = model_.recipe.before;
  if (converts)
    steps.insert(steps.begin(), PositionStep{.factor = {horizontal, horizontal, vertical}});
  const DType moved = settle_dtypes(steps, converts ? DType::float64 : points.dtype());
  // To send a few spare columns costs less than to drop them on the host.
  const std::int64_t used = std::ssize(sample.fields());
  const Tensor rows = with_dense_rows(
      (points.shape(1) > 2 * used ? slice(points, 1, 0, used) : points).to(device_));
  positions = empty({rows.shape(0), axes}, moved, device_);
  features = empty({rows.shape(0), std::ssize(channels)}, DType::float32, device_);
  prepare(rows, rows, std::move(steps), channels);
}

void PreparedPoints::prepare(const Tensor& given_positions, const Tensor& fields, Steps steps,
                             const std::vector<ChannelSource>& channels) {
  const std::int64_t points = positions.shape(0);
  if (points > max_rows) fail(ErrorKind::value, "got ", points, " points; the limit is ", max_rows);
  const VoxelRecipe& voxels = model_.recipe.voxels;
  if (!voxels.extent.empty()) {
    steps.push_back(crop_around(voxels));
  } else if (skips_wild_points_) {
    steps.push_back(crop_to_reach(voxels));
  }
  // A wild value could overflow in a later layer, and so spoil the points around it.
  const float widest = skips_wild_points_ ? 0x1p32F : std::numeric_limits<float>::max();
  const float limit = dtype_ == DType::float16 ? graph::largest_float16 : widest;
  const PreparePoints job{{real_rows(given_positions), real_rows(fields), nullptr, 0, nullptr, 0},
                          real_rows(positions),
                          row_array<float>(features),
                          limit,
                          nullptr,
                          skips_wild_points_};
  plan_ = run_steps(op_stream("run", given_positions, fields), points, job, steps, channels);
}

PointCounts PreparedPoints::read_counts() const {
  const Stream& stream = op_stream("run", plan_);
  PointCounts counts{};
  backend_of(stream).download(stream, &counts, plan_.data(), sizeof counts);
  return counts;
}

void PreparedPoints::take_counts(const PointCounts& counts, std::int64_t first_point) {
  left_out.not_finite = counts.not_finite - left_out.withheld - left_out.noise;
  if (counts.too_large == 0) return;
  const std::int64_t point = ~counts.too_large;
  const std::vector<float> values = select(features, 0, point).to_vector<float>();
  const auto value =
      std::ranges::find_if(values, [](float v) { return std::abs(v) > graph::largest_float16; });
  const std::int64_t channel = value - values.begin();
  const InputFeatures& wanted = model_.features;
  const bool follows_offsets = wanted.first_offset >= 0 && channel >= wanted.first_offset;
  fail(ErrorKind::value, "point ", first_point + point, " has ", *value, " in ",
       in_quotes(wanted.names[channel + (follows_offsets ? axes : 0)]),
       ", which float16 cannot hold; use bfloat16 or float32");
}

void PreparedPoints::count(std::int64_t first_point) { take_counts(read_counts(), first_point); }

VoxelizedCloud PreparedPoints::voxelize() {
  const Recipe& recipe = model_.recipe;
  PointCounts counts{};
  VoxelizedCloud voxels =
      Voxelizer(recipe.voxels)
          .finish(positions, features, static_cast<PointCounts*>(plan_.data()), counts);
  take_counts(counts, 0);
  left_out.outside = positions.shape(0) - counts.not_finite - counts.placed;
  if (left_out.outside > 0 && counts.placed == 0) {
    warnings.emplace_back(
        "no point is within the model's range; it expects metres, with the sensor at the origin");
  }
  if (!recipe.after.empty()) {
    Steps steps = recipe.after;
    settle_dtypes(steps, DType::float32);
    const std::int64_t first = model_.features.first_position;
    const RealRows rows = real_rows(slice(voxels.features, 1, first, first + axes));
    run_steps(op_stream("run", voxels.features), voxels.features.shape(0),
              {{rows, rows, nullptr, 0, nullptr, 0}, rows, {}, 0, nullptr}, steps, {});
  }
  return voxels;
}

}  // namespace pumice::detail
