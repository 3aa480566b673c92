// Rotated IoU and non-maximum suppression.

#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "sparse/points/box_overlaps.hpp"

namespace pumice::detail::graph {
namespace {

/// A row for each box of the first input, and a column for each of the second.
class RotatedIou final : public Op {
 public:
  explicit RotatedIou(NodeReader& reader) {
    reader.add_output(reader.on_new_grid(Rows::points).with_channels(0));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    call.set_output(measure_overlaps(call.name(), call.input(0), call.input(1), BoxLayout::lidar));
  }
};

/// Takes boxes, best first, and gives the positions of those that are kept.
class RotatedNms final : public Op {
 public:
  explicit RotatedNms(NodeReader& reader)
      : iou_(static_cast<float>(reader.attributes().number("iou", 0))) {
    reader.add_output({Rows::points, reader.on_new_grid(Rows::points).grid, 0, DType::int64});
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    call.set_output(suppress_boxes(call.name(), call.input(), BoxLayout::lidar, iou_));
  }

 private:
  float iou_;
};

const OpFamily detection_overlap_family{
    {.name = "rotated_iou", .inputs = 2, .make = make_op<RotatedIou>(), .is_in_files = false},
    {.name = "rotated_nms", .inputs = 1, .make = make_op<RotatedNms>(), .is_in_files = false},
};

}  // namespace
}  // namespace pumice::detail::graph
