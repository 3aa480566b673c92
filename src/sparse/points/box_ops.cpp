#include <pumice/sparse/box_ops.hpp>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/ops/sorting.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/points/job.hpp"
#include "ops/positions.hpp"
#include "sparse/points/arguments.hpp"
#include "sparse/points/box_overlaps.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

Tensor checked_boxes(std::string_view op, const Tensor& boxes, BoxLayout layout) {
  check_floats(op, "boxes", boxes, {any_size, columns_of(layout)}, "[boxes, columns]");
  return boxes.astype(DType::float32);
}

Tensor checked_overlaps(std::string_view op, const Tensor& first, const Tensor& second,
                        BoxLayout layout) {
  return measure_overlaps(op, checked_boxes(op, first, layout), checked_boxes(op, second, layout),
                          layout);
}

}  // namespace

Tensor iou_bev(const Tensor& first, const Tensor& second) {
  return checked_overlaps("iou_bev", first, second, BoxLayout::flat);
}

Tensor iou_3d(const Tensor& first, const Tensor& second) {
  return checked_overlaps("iou_3d", first, second, BoxLayout::camera);
}

Tensor nms(const Tensor& boxes, const Tensor& scores, double threshold) {
  constexpr std::string_view op = "nms";
  op_stream(op, boxes, scores);
  const Tensor rows = checked_boxes(op, boxes, BoxLayout::corners);
  check_floats(op, "scores", scores, {rows.shape(0)}, "[boxes]");
  if (!(threshold >= 0)) {
    fail(ErrorKind::value, op, ": the threshold is ", threshold, "; expected 0 or more");
  }
  if (any(isnan(scores)).item<bool>()) {
    fail(ErrorKind::value, op, ": a score is NaN, so the boxes have no order");
  }
  const Tensor order = argsort(negative(scores));
  return gather_rows(order, suppress_boxes(op, gather_rows(rows, order), BoxLayout::corners,
                                           static_cast<float>(threshold)));
}

PooledRegions roi_pool(const Tensor& points, const Tensor& boxes, const Tensor& features,
                       std::int64_t samples) {
  constexpr std::string_view op = "roi_pool";
  const Stream& stream = op_stream(op, points, boxes, features);
  const Device device = stream.device();
  check_floats(op, "points", points, {any_size, any_size, 3}, "[batches, points, 3]");
  const std::int64_t batches = points.shape(0);
  const std::int64_t point_count = points.shape(1);
  check_floats(op, "boxes", boxes, {batches, any_size, 7}, "[batches, boxes, 7]");
  check_floats(op, "features", features, {batches, point_count, any_size},
               "[batches, points, channels]");
  check_count(op, "the number of samples", samples);
  const std::int64_t box_count = boxes.shape(1);
  const Shape shape{batches, box_count, samples, 3 + features.shape(2)};
  if (point_count == 0) {
    return {zeros(shape, DType::float32, device), ones({batches, box_count}, DType::int32, device)};
  }
  const Tensor out = empty(shape, DType::float32, device);

  const Tensor positions = transpose(points, {0, 2, 1}).astype(DType::float32).contiguous();
  const Tensor rows = reshape(boxes.astype(DType::float32).contiguous(), {batches * box_count, 7});
  const Tensor footprints = room_for<Footprint>(rows.shape(0), device);
  make_footprints(op, stream, rows, BoxLayout::region, structs_in<Footprint>(footprints));
  const Regions regions{positions.data<float>(), Spans(point_count, Regions::chunk),
                        structs_in<Footprint>(footprints), rows.data<float>(), box_count};

  const Tensor counts = empty({batches, regions.points.per_row, box_count}, DType::int32, device);
  const Spans box_spans(box_count, is_gpu(stream) ? 4 : 1024);
  run_point_kernel(stream, batches * regions.points.per_row * box_spans.per_row,
                   Regions::chunk * (4 + box_spans.width),
                   CountPointsInBoxes{regions, box_spans, counts.data<std::int32_t>()});
  const Tensor so_far = cumsum(counts, 1).contiguous();
  const Tensor lists = empty({rows.shape(0), samples}, DType::int32, device);
  run_point_kernel(stream, counts.size(), 20,
                   ListPointsInBoxes{regions,
                                     counts.data<std::int32_t>(),
                                     so_far.data<std::int64_t>(),
                                     {lists.data<std::int32_t>(), samples}});

  const Tensor totals = select(so_far, 1, -1).contiguous();
  const Tensor table = with_dense_rows(
      reshape(features.astype(DType::float32), {batches * point_count, features.shape(2)}));
  const Spans columns = spans_for(stream, shape[3]);
  run_point_kernel(stream, lists.size() * columns.per_row, 30 + columns.width,
                   CopyPointsInBoxes{regions,
                                     totals.data<std::int64_t>(),
                                     {lists.data<std::int32_t>(), samples},
                                     row_array<const float>(table),
                                     columns,
                                     out.data<float>()});
  return {out, equal(totals, 0).astype(DType::int32)};
}

}  // namespace pumice::sparse
