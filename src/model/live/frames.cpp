#include "model/live/frames.hpp"

#include <algorithm>
#include <cmath>

#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "io/text.hpp"
#include "kernels/points/job.hpp"
#include "sparse/cells.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

constexpr std::int64_t max_point_step = 1 << 16;

std::int64_t row_step_of(const Frame& frame) {
  return frame.row_step > 0 && frame.height > 1 ? frame.row_step : frame.width * frame.point_step;
}

/// Without the padding, and with each of the packed colours as a field.
std::vector<FrameField> plain_fields(const Frame& frame) {
  std::vector<FrameField> fields;
  for (const FrameField& field : frame.fields) {
    if (field.name.empty() || field.name == "_") continue;
    if ((field.name != "rgb" && field.name != "rgba") || itemsize(field.dtype) != 4) {
      fields.push_back(field);
      continue;
    }
    for (int byte = 0; const char* name : {"blue", "green", "red"}) {
      fields.push_back({name, field.offset + (frame.is_bigendian ? 3 - byte : byte), DType::uint8});
      ++byte;
    }
  }
  return fields;
}

/// uint8 [points, point step], where the frame is.
Tensor point_bytes(const Frame& frame, Device device) {
  const Tensor rows = Tensor::wrap(const_cast<std::byte*>(frame.data.data()),
                                   {frame.height, frame.width, frame.point_step},
                                   {row_step_of(frame), frame.point_step, 1}, DType::uint8,
                                   frame.is_on_device ? device : Device(), nullptr, false);
  return reshape(rows, {frame.height * frame.width, frame.point_step});
}

PointCloud as_cloud(const Tensor& points, const std::vector<FrameField>& fields,
                    bool is_bigendian) {
  const Tensor host = points.to(Device());
  PointCloud cloud;
  for (const FrameField& field : fields) {
    const Tensor values = empty({host.shape(0)}, field.dtype);
    const std::int64_t size = itemsize(field.dtype);
    for (std::int64_t i = 0; i < values.size(); ++i) {
      auto* value = static_cast<std::uint8_t*>(values.data()) + i * size;
      std::copy_n(host.data<std::uint8_t>() + i * host.strides()[0] + field.offset, size, value);
      if (is_bigendian) std::reverse(value, value + size);
    }
    cloud.add(std::string(field.name), values);
  }
  return cloud;
}

PackedField packed(const FrameField& field, float divisor) {
  using Kind = PackedField::Kind;
  const DTypeKind kind = kind_of(field.dtype);
  return {static_cast<std::int32_t>(field.offset),
          is_floating(field.dtype)            ? Kind::real
          : kind == DTypeKind::signed_integer ? Kind::signed_integer
                                              : Kind::unsigned_integer,
          static_cast<std::uint8_t>(itemsize(field.dtype)), divisor};
}

/// Keeps the points near the sample's median. A grid that follows the cloud's bounds would
/// otherwise stretch to a wild point, past what a curve through it can order.
PositionStep crop_around_median(const Recipe& recipe, const Tensor& sample) {
  constexpr double most_voxels = 30'000;
  PositionStep crop{.kind = PositionStep::Kind::crop};
  for (int axis = 0; axis < 3; ++axis) {
    double reach = most_voxels * recipe.voxels.size.at(axis);
    for (const PositionStep& step : recipe.before) {
      if (step.kind == PositionStep::Kind::scale) reach /= std::abs(step.factor[axis]);
    }
    std::vector<double> values = select(sample, 1, axis).to_vector<double>();
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    std::ranges::sort(values);
    const double median = values.empty() ? 0 : values[values.size() / 2];
    crop.low[axis] = median - reach;
    crop.high[axis] = median + reach;
  }
  return crop;
}

}  // namespace

std::int64_t check_layout(const Frame& frame) {
  if (frame.width < 0 || frame.height < 0 || frame.width > max_rows || frame.height > max_rows ||
      frame.width * frame.height > max_rows) {
    fail(ErrorKind::value, "the frame has ", frame.height, " rows of ", frame.width,
         " points; expected 0 to ", max_rows, " points");
  }
  const std::int64_t points = frame.width * frame.height;
  if (points == 0) return 0;
  if (frame.point_step < 1 || frame.point_step > max_point_step) {
    fail(ErrorKind::value, "the frame's point step is ", frame.point_step, "; expected 1 to ",
         max_point_step, " bytes");
  }
  const std::int64_t row_bytes = frame.width * frame.point_step;
  if (frame.row_step < 0 || row_step_of(frame) < row_bytes) {
    fail(ErrorKind::value, "the frame's row step is ", frame.row_step, ", but a row's ",
         frame.width, " points take ", row_bytes, " bytes");
  }
  const std::int64_t size = frame.data.data() != nullptr ? std::ssize(frame.data) : 0;
  if (size < row_bytes || (size - row_bytes) / row_step_of(frame) < frame.height - 1) {
    fail(ErrorKind::value, "the frame has ", size, " bytes, which is too few for ", frame.height,
         " rows of ", frame.width, " points, with a row step of ", row_step_of(frame));
  }
  for (const FrameField& field : frame.fields) {
    if (!is_integer(field.dtype) && field.dtype != DType::float32 &&
        field.dtype != DType::float64) {
      fail(ErrorKind::type, "the field ", in_quotes(field.name), " is ", field.dtype,
           "; expected an integer, float32 or float64");
    }
    if (field.offset < 0 || field.offset > frame.point_step - itemsize(field.dtype)) {
      fail(ErrorKind::value, "the ", field.dtype, " field ", in_quotes(field.name),
           " is at the offset ", field.offset, ", which does not fit a point step of ",
           frame.point_step);
    }
  }
  return points;
}

UnpackedPoints unpack(const ModelFile& model, const Frame& frame, Device device, RangeCrop crop) {
  const std::vector<FrameField> fields = plain_fields(frame);
  const Tensor given = point_bytes(frame, device);
  const bool follows_bounds = model.recipe.follows_bounds();
  const bool needs_values = follows_bounds || reads_values(model.features);
  const PointCloud sample = as_cloud(needs_values ? sample_rows(given) : slice(given, 0, 0, 0),
                                     fields, frame.is_bigendian);
  const Tensor sampled_positions = sample.positions();

  const Device target = voxelizing_device(device);
  const std::vector<PointChannel>& channels = model.features.point_channels;
  UnpackedPoints unpacked{
      .positions = empty({given.shape(0), 3}, sampled_positions.dtype(), target),
      .features = empty({given.shape(0), std::ssize(channels)}, DType::float32, target),
      .found = find_fields(model.features, sample)};
  if (follows_bounds) unpacked.crop = crop_around_median(model.recipe, sampled_positions);

  std::vector<PackedField> sources;
  for (const char* axis : {"x", "y", "z"}) {
    sources.push_back(packed(fields[sample.find(axis) - sample.fields().data()], 1));
  }
  for (std::size_t c = 0; c < channels.size(); ++c) {
    const int found = unpacked.found.positions[c];
    sources.push_back(found < 0
                          ? PackedField{}
                          : packed(fields[found], field_divisor(channels[c], fields[found].dtype)));
  }
  const auto table = std::as_bytes(std::span(sources));
  const Tensor on_target =
      Tensor::from_host(table.data(), {std::ssize(table)}, DType::uint8, target);
  const Tensor points = given.to(target);
  run_point_kernel(op_stream("run", points), points.shape(0), 20 * std::ssize(sources),
                   UnpackPoints{row_array<const std::uint8_t>(points), frame.is_bigendian,
                                static_cast<const PackedField*>(on_target.data()),
                                static_cast<int>(channels.size()), crop.least * crop.least,
                                crop.most * crop.most, real_rows(unpacked.positions),
                                row_array<float>(unpacked.features)});
  return unpacked;
}

}  // namespace pumice::detail
