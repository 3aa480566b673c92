#include "survey/receptive_field.hpp"

#include <numeric>
#include <utility>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using graph::Graph;
using graph::Node;

constexpr std::int64_t largest_stride = 1 << 24;
/// Beyond any voxel, yet far from overflow.
constexpr std::int64_t farthest = std::int64_t{1} << 40;

[[noreturn]] void fail_not_local(const Node& node, std::string_view reason) {
  fail(ErrorKind::value, "the model cannot run in tiles, since its layer ", in_quotes(node.name),
       " ", reason, "; run it without a memory limit or margins");
}

/// A layer's window on one axis. It links `coarse * stride + offset` on the fine grid to `coarse`,
/// for the offsets from `first` to `last`.
struct AxisWindow {
  bool is_input_fine = true;
  std::int64_t stride = 1;
  std::int64_t first = 0;
  std::int64_t last = 0;
};

/// That of the node's kernel map, or of a single tap. Throws if the node can look arbitrarily far.
AxisWindow window_of(const Graph& graph, const Node& node, int axis) {
  switch (node.op->reach()) {
    case graph::Reach::row: return {};
    case graph::Reach::window: break;
    case graph::Reach::cloud: fail_not_local(node, "is global: it depends on the whole cloud");
  }
  const MapSpec& spec = graph.maps[node.map].spec;
  bool is_input_fine = spec.kind != MapKind::transposed;
  for (int map = node.map; graph.maps[map].reverses >= 0; map = graph.maps[map].reverses) {
    is_input_fine = !is_input_fine;
  }
  const auto at = [&](const std::vector<int>& values) -> std::int64_t {
    return values[values.size() == 1 ? 0 : axis];
  };
  const std::int64_t size = at(spec.window.size);
  const std::int64_t dilation = at(spec.window.dilation);
  const std::int64_t padding =
      spec.kind == MapKind::submanifold ? (size - 1) / 2 * dilation : at(spec.window.padding);
  AxisWindow window{is_input_fine, at(spec.window.stride), -padding,
                    (size - 1) * dilation - padding};
  // Under this rule the whole cell decides whether an output exists.
  if (spec.kind == MapKind::strided_cells) window.last = std::max(window.last, window.stride - 1);
  return window;
}

/// The size of a grid's cell in the input's voxels, as a fraction in its lowest terms.
struct Scale {
  std::int64_t numerator = 1;
  std::int64_t denominator = 1;

  Scale after(const AxisWindow& window) const {
    Scale next = *this;
    (window.is_input_fine ? next.numerator : next.denominator) *= window.stride;
    const std::int64_t common = std::gcd(next.numerator, next.denominator);
    return {next.numerator / common, next.denominator / common};
  }
  bool operator==(const Scale&) const = default;
};

std::int64_t coarsest_stride(const Graph& graph, int axis) {
  std::vector<std::optional<Scale>> scales(graph.grids);
  scales[0] = Scale();
  std::int64_t stride = 1;
  for (const Node& node : graph.nodes) {
    const AxisWindow window = window_of(graph, node, axis);
    for (const int input : node.inputs) {
      const Scale scale = scales[graph.type_of(input).grid]->after(window);
      for (const int output : node.outputs) {
        if (std::exchange(scales[graph.type_of(output).grid], scale).value_or(scale) != scale) {
          fail_not_local(node, "joins grids of different strides, so it looks arbitrarily far");
        }
      }
      stride = std::lcm(stride, scale.numerator);
      if (std::max(stride, scale.denominator) > largest_stride) {
        fail_not_local(node, "is in effect global, by its stride");
      }
    }
  }
  return stride;
}

struct Interval {
  std::int64_t low = farthest;
  std::int64_t high = -farthest;

  bool is_empty() const { return low > high; }
  void include(const Interval& other) {
    if (other.is_empty()) return;
    low = std::max(-farthest, std::min(low, other.low));
    high = std::min(farthest, std::max(high, other.high));
  }
  Interval inputs(const AxisWindow& window) const {
    if (window.is_input_fine) {
      return {low * window.stride + window.first, high * window.stride + window.last};
    }
    return {-floor_div(window.last - low, window.stride),
            floor_div(high - window.first, window.stride)};
  }
};

/// Walks back from the scores in one block to the input. To need a node's values somewhere is also
/// to need to know which of its voxels exist there.
Interval needed_inputs(const Graph& graph, int axis, const Interval& block) {
  std::vector<Interval> needs(graph.values.size());
  needs[0] = block;
  for (const graph::GraphOutput& output : graph.outputs) {
    if (graph.type_of(output.value).grid == 0) needs[output.value] = block;
  }
  for (std::size_t number = graph.nodes.size(); number-- > 0;) {
    const Node& node = graph.nodes[number];
    Interval need;
    for (const int output : node.outputs) need.include(needs[output]);
    if (need.is_empty()) continue;
    if (node.onto >= 0) needs[node.onto].include(need);
    for (const int input : node.inputs)
      needs[input].include(need.inputs(window_of(graph, node, axis)));
  }
  return needs[0];
}

}  // namespace

ReceptiveField::ReceptiveField(const Graph& graph) {
  for (int axis = 0; axis < 3; ++axis) {
    stride[axis] = coarsest_stride(graph, axis);
    const Interval block{0, stride[axis] - 1};
    const Interval needed = needed_inputs(graph, axis, block);
    below[axis] = block.low - needed.low;
    above[axis] = needed.high - block.high;
  }
}

Box ReceptiveField::aligned(const Box& box) const {
  if (box.is_empty()) return box;
  Box blocks;
  for (int axis = 0; axis < 3; ++axis) {
    blocks.low[axis] = floor_div(box.low[axis], stride[axis]) * stride[axis];
    blocks.high[axis] = (floor_div(box.high[axis], stride[axis]) + 1) * stride[axis] - 1;
  }
  return blocks;
}

Box ReceptiveField::with_margin(const Box& box) const {
  if (box.is_empty()) return box;
  Box wide = aligned(box);
  for (int axis = 0; axis < 3; ++axis) {
    wide.low[axis] -= below[axis];
    wide.high[axis] += above[axis];
  }
  return wide;
}

}  // namespace pumice::detail
