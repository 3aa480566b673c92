#include "sparse/points/box_overlaps.hpp"

#include <numeric>

#include <pumice/ops/creation.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/detection/job.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {

Suppressor::Suppressor(std::string_view op, const Stream& stream, const Tensor& groups,
                       std::int64_t batches, int capacity)
    : op_(op), stream_(stream), list_count_(batches * groups.shape(0)) {
  constexpr std::int64_t most_lists = 1 << 16;
  constexpr std::int64_t most_mask_bytes = std::int64_t{1} << 32;
  const int words = ceil_div(capacity, Suppression::word_boxes);
  if (list_count_ > most_lists || list_count_ * words * capacity * 4 > most_mask_bytes) {
    fail(ErrorKind::value, op, ": got ", batches, " batches of ", groups.shape(0), " lists of ",
         capacity, " boxes; the limits are ", most_lists,
         " lists and 4 GiB for their overlaps, so use smaller batches or fewer candidates");
  }
  const Device device = stream.device();
  counters_ = zeros({2 * list_count_ + 1}, DType::int32, device);
  footprints_ = room_for<Footprint>(list_count_ * capacity, device);
  overlaps_ = empty({list_count_, words, capacity}, DType::uint32, device);
  verdicts_ = empty({list_count_, words}, DType::uint64, device);
  auto* totals = counters_.data<std::int32_t>();
  work_ = {{structs_in<BoxGroup>(groups), static_cast<int>(groups.shape(0)), capacity,
            totals + list_count_ + 1, structs_in<Footprint>(footprints_)},
           words,
           overlaps_.data<std::uint32_t>(),
           verdicts_.data<std::uint64_t>(),
           totals};
}

Tensor Suppressor::keep(RowArray<const float> rows, int columns, float margin) const {
  // A CPU runs items in turn, so that trying again would only wait for another thread.
  const int tries = device_info(stream_.device()).is_gpu ? 1024 : 2;
  const Tensor kept = empty({slots(), columns}, DType::float32, stream_.device());
  run_detection_kernel(stream_, overlaps_.size(), MarkOverlaps{work_, margin});
  run_detection_kernel(stream_, slots(), SettleBoxes{work_, tries});
  run_detection_kernel(stream_, list_count_, FinishLists{work_});
  run_detection_kernel(stream_, slots(), CollectKept{work_, rows, columns, kept.data<float>()});
  const auto totals = slice(counters_, 0, 0, list_count_ + 1).to_vector<std::int32_t>();
  if (totals.back() != 0) {
    fail(ErrorKind::value, op_,
         ": a score or a box is NaN; if the network overflowed float16, use bfloat16 or float32");
  }
  return slice(kept, 0, 0, std::accumulate(totals.begin(), totals.end(), std::int64_t{0}));
}

void make_footprints(std::string_view op, const Stream& stream, const Tensor& boxes,
                     BoxLayout layout, Footprint* footprints) {
  check_tensor(op, "boxes", boxes, {boxes.shape(0), columns_of(layout)}, DType::float32);
  const Tensor rows = with_dense_rows(boxes);
  run_detection_kernel(stream, rows.shape(0),
                       MakeFootprints{row_array<const float>(rows), layout, footprints});
}

Tensor measure_overlaps(std::string_view op, const Tensor& first, const Tensor& second,
                        BoxLayout layout) {
  const Stream& stream = op_stream(op, first, second);
  const std::int64_t rows = first.shape(0);
  const std::int64_t columns = second.shape(0);
  const Tensor room = room_for<Footprint>(rows + columns, stream.device());
  auto* footprints = structs_in<Footprint>(room);
  make_footprints(op, stream, first, layout, footprints);
  make_footprints(op, stream, second, layout, footprints + rows);
  const bool has_volume = layout == BoxLayout::camera;
  const Tensor first_solids = has_volume ? with_dense_rows(first) : Tensor();
  const Tensor second_solids = has_volume ? with_dense_rows(second) : Tensor();
  Tensor ious = empty({rows, columns}, DType::float32, stream.device());
  run_detection_kernel(
      stream, ious.size(),
      MeasureOverlaps{footprints, footprints + rows, columns, row_array<const float>(first_solids),
                      row_array<const float>(second_solids), ious.data<float>()});
  return ious;
}

Tensor suppress_boxes(std::string_view op, const Tensor& boxes, BoxLayout layout, float iou) {
  const Stream& stream = op_stream(op, boxes);
  const Device device = stream.device();
  if (boxes.shape(0) > most_candidates) {
    fail(ErrorKind::value, op, ": got ", boxes.shape(0), " boxes; the limit is ", most_candidates,
         ", so keep the best ones first");
  }
  const auto count = static_cast<std::int32_t>(boxes.shape(0));
  const BoxGroup limits{iou, most_candidates, most_candidates};
  const Tensor group = Tensor::from_host(&limits, {1, sizeof(limits)}, DType::uint8, device);
  const Suppressor suppressor(op, stream, group, 1, std::max(count, 1));
  backend_of(stream).upload(stream, suppressor.lists().counts, &count, sizeof(count));
  make_footprints(op, stream, boxes, layout, suppressor.lists().footprints);
  const Tensor positions = arange(0, count, 1, DType::float32, device);
  return select(suppressor.keep({positions.data<float>(), 1}, 1, 0), 1, 0).astype(DType::int64);
}

}  // namespace pumice::detail
