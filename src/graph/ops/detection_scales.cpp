// Joins the voxels of several scales on one plane, as VoxelNeXt does.

#include <limits>

#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "kernels/detection/job.hpp"
#include "ops/positions.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/rows.hpp"

#include <nlohmann/json.hpp>

namespace pumice::detail::graph {
namespace {

class JoinScales final : public Op {
 public:
  explicit JoinScales(NodeReader& reader) {
    constexpr int largest_scale = 1024;
    const std::vector<Json>& scales = as_list(reader.attributes().at("scales"), "'scales'");
    if (std::ssize(scales) != reader.input_count() || reader.input_count() > Scales::most) {
      fail(ErrorKind::file, "got ", reader.input_count(), " inputs and ", scales.size(),
           " scales; expected a scale for each, and at most ", Scales::most);
    }
    for (int position = 0; position < reader.input_count(); ++position) {
      scales_.push_back(
          static_cast<int>(as_integer(scales[position], "a scale", 1, largest_scale)));
      const Value& input = reader.input(position, Rows::voxels);
      if (input.type.channels != reader.input().type.channels) {
        fail(ErrorKind::file, "cannot add the ", input.type.channels, " channels of ",
             in_quotes(input.name), " to the ", reader.input().type.channels, " of ",
             in_quotes(reader.input().name));
      }
    }
    reader.add_output(reader.on_new_grid(Rows::voxels));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    const Stream& stream = op_stream(call.name(), call.input());
    const std::int64_t channels = call.input().shape(1);
    Scales scales{.parts = {}, .count = static_cast<int>(scales_.size())};
    std::vector<Tensor> features;
    std::int64_t rows = 0;
    for (int i = 0; i < scales.count; ++i) {
      const Tensor& part = features.emplace_back(with_dense_rows(call.input(i)));
      use_on(call.name(), stream, part);
      check_tensor(call.name(), "an input", part, {part.shape(0), channels}, call.input().dtype());
      scales.parts[i] = {call.input_voxels(i).indices().data<std::int32_t>(), part.data(),
                         part.strides()[0], static_cast<std::int32_t>(rows), scales_[i]};
      rows += part.shape(0);
    }
    if (rows > max_rows) {
      fail(ErrorKind::value, call.name(), ": got ", rows, " rows in all; the limit is ", max_rows);
    }
    const std::vector<int> extent = joined_extent(call);
    const Bounds bounds = joined_bounds(call);
    const Tensor cells =
        empty({rows, 1 + call.input_voxels().dims()}, DType::int32, stream.device());
    run_detection_kernel(stream, rows, FlattenCells{scales, cell_array(cells)});
    const CellGroups groups = group_cells(stream, cells, bounds);
    const Tensor sums =
        empty({groups.distinct.shape(0), channels}, call.input().dtype(), stream.device());
    visit_float(sums.dtype(), [&]<class T>() {
      run_detection_kernel(stream, sums.shape(0) * ceil_div(channels, SumScales<T>::span),
                           SumScales<T>{scales, groups.order.data<std::int32_t>(),
                                        groups.starts.data<std::int32_t>(),
                                        static_cast<int>(channels), sums.data<T>()});
    });
    call.set_output(sums, CoordinateSet::make(stream, groups.distinct, bounds, extent));
    call.set_note(groups.group_of_row);
  }

  void backward(BackwardCall& call) const override {
    const auto& outputs = std::any_cast<const Tensor&>(call.note());
    std::int64_t first = 0;
    for (int i = 0; i < std::ssize(scales_); ++i) {
      const std::int64_t end = first + call.input_shape(i)[0];
      if (call.wants(i)) {
        const Tensor own = slice(outputs, 0, first, end).astype(DType::int64);
        call.add_gradient(i, gather_rows(call.gradient(), own));
      }
      first = end;
    }
  }

 private:
  /// The least that holds every input's cells, or none if one of their grids is unbounded.
  std::vector<int> joined_extent(const Call& call) const {
    const int dims = call.input_voxels().dims();
    std::vector<int> extent(dims, 1);
    bool is_bounded = true;
    for (int i = 0; i < std::ssize(scales_); ++i) {
      const sparse::Coordinates& voxels = call.input_voxels(i);
      if (voxels.dims() != dims) {
        fail(ErrorKind::value, call.name(), ": got voxels with ", dims, " and with ", voxels.dims(),
             " axes; they must match");
      }
      is_bounded = is_bounded && !voxels.extent().empty();
      for (int axis = 1; is_bounded && axis < dims; ++axis) {
        extent[axis] = std::max(extent[axis], scaled(call, voxels.extent()[axis] - 1, i) + 1);
      }
    }
    return is_bounded ? extent : std::vector<int>();
  }

  Bounds joined_bounds(const Call& call) const {
    Bounds joined;
    for (int i = 0; i < std::ssize(scales_); ++i) {
      const Bounds& own = CoordinateSet::of(call.input_voxels(i)).bounds;
      joined.high[0] = std::max(joined.high[0], own.high[0]);
      for (int c = 2; c < max_columns; ++c) {
        joined.low[c] = std::min<std::int64_t>(joined.low[c], scaled(call, own.low[c], i));
        joined.high[c] = std::max<std::int64_t>(joined.high[c], scaled(call, own.high[c], i));
      }
    }
    return joined;
  }

  int scaled(const Call& call, std::int64_t coordinate, int input) const {
    if (std::abs(coordinate * scales_[input]) >= std::numeric_limits<std::int32_t>::max()) {
      fail(ErrorKind::value, call.name(), ": the coordinate ", coordinate, " times ",
           scales_[input], " does not fit in int32; move the coordinates towards 0");
    }
    return static_cast<int>(coordinate * scales_[input]);
  }

  std::vector<int> scales_;
};

const OpFamily detection_scales_family{
    {"join_scales", OpDefinition::any_count, make_op<JoinScales>()}};

}  // namespace
}  // namespace pumice::detail::graph
