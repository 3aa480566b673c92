#include "survey/receptive_field.hpp"

#include <numeric>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using Kind = MapSpec::Kind;

constexpr std::int64_t largest_stride = 1 << 24;
/// Beyond any voxel, yet far from overflow.
constexpr std::int64_t farthest = std::int64_t{1} << 40;

[[noreturn]] void fail_not_local(const Node& node, std::string_view reason) {
  fail(ErrorKind::value, "the model cannot run in tiles, since its layer ", in_quotes(node.name),
       " ", reason, "; run it without a memory limit or margins");
}

/// A layer's window on one axis. It links `coarse * stride + offset` on the fine grid to `coarse`,
/// for the offsets from `first` to `last`.
struct Reach {
  bool is_input_fine = true;
  std::int64_t stride = 1;
  std::int64_t first = 0;
  std::int64_t last = 0;
};

Reach reach_of(const Graph& graph, int map, int axis) {
  bool is_inverted = false;
  for (; graph.maps[map].kind == Kind::inverse; map = graph.maps[map].forward) {
    is_inverted = !is_inverted;
  }
  const MapSpec& spec = graph.maps[map];
  const auto at = [&](const std::vector<int>& values) -> std::int64_t {
    return values[values.size() == 1 ? 0 : axis];
  };
  const sparse::Window& window = spec.window;
  const std::int64_t padding = spec.kind == Kind::submanifold
                                   ? (at(window.size) - 1) / 2 * at(window.dilation)
                                   : at(window.padding);
  const bool is_transposed = spec.kind == Kind::transposed || spec.kind == Kind::transposed_onto;
  Reach reach{is_transposed == is_inverted, at(window.stride), -padding,
              (at(window.size) - 1) * at(window.dilation) - padding};
  // Under this rule the whole cell decides whether an output exists.
  if (spec.rule == sparse::OutputRule::cells) reach.last = std::max(reach.last, reach.stride - 1);
  return reach;
}

/// The size of a grid's cell in the input's voxels, as a fraction in its lowest terms.
struct Scale {
  std::int64_t numerator = 1;
  std::int64_t denominator = 1;

  Scale after(const Reach& reach) const {
    Scale next = *this;
    (reach.is_input_fine ? next.numerator : next.denominator) *= reach.stride;
    const std::int64_t common = std::gcd(next.numerator, next.denominator);
    return {next.numerator / common, next.denominator / common};
  }
  bool operator==(const Scale&) const = default;
};

std::int64_t coarsest_stride(const Graph& graph, int axis) {
  std::vector<std::optional<Scale>> scales(graph.grids.size());
  scales[0] = Scale();
  std::int64_t stride = 1;
  for (const Node& node : graph.nodes) {
    if (graph.grids[node.grid] != GridKind::voxels) {
      fail_not_local(node, "is global: it depends on the whole cloud");
    }
    for (const int input : node.inputs) {
      Scale scale = *scales[graph.nodes[input].grid];
      if (node.map >= 0) scale = scale.after(reach_of(graph, node.map, axis));
      if (scales[node.grid].value_or(scale) != scale) {
        fail_not_local(node, "joins grids of different strides, so it looks arbitrarily far");
      }
      scales[node.grid] = scale;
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
  Interval inputs(const Reach& reach) const {
    if (reach.is_input_fine) {
      return {low * reach.stride + reach.first, high * reach.stride + reach.last};
    }
    return {-floor_div(reach.last - low, reach.stride),
            floor_div(high - reach.first, reach.stride)};
  }
};

/// Walks back from the scores in one block to the input. To need a node's values somewhere is also
/// to need to know which of its voxels exist there.
Interval needed_inputs(const Graph& graph, int axis, const Interval& block) {
  std::vector<Interval> needs(graph.nodes.size());
  needs[0] = block;
  for (const GraphOutput& output : graph.outputs) {
    if (graph.nodes[output.node].grid == 0) needs[output.node] = block;
  }
  for (std::size_t number = graph.nodes.size(); number-- > 1;) {
    const Node& node = graph.nodes[number];
    const Interval need = needs[number];
    if (need.is_empty()) continue;
    if (node.onto >= 0) needs[node.onto].include(need);
    for (const int input : node.inputs) {
      needs[input].include(node.map >= 0 ? need.inputs(reach_of(graph, node.map, axis)) : need);
    }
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
