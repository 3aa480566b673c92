// The order of a grid's voxels along a space-filling curve.

#include <algorithm>
#include <array>

#include "core/jobs/primitives.hpp"
#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/coordinate_set.hpp"

namespace pumice::detail::graph {
namespace {

constexpr int code_bits = 64;
constexpr int key_bits = 32;
/// What one sort takes of a code that is longer than a key: three whole digits of the GPU's sort.
/// Two sorts of short keys need fewer launches than one of long keys.
constexpr int partial_key_bits = 27;

/// An upper limit on each axis, counted from the curve's origin.
std::array<std::int64_t, 3> largest_cells(const Bounds& bounds) {
  std::array<std::int64_t, 3> largest{};
  for (int axis = 0; axis < 3; ++axis) {
    largest.at(axis) = bounds.high.at(axis + 1) - curve_origin(bounds.low.at(axis + 1));
  }
  return largest;
}

/// Reads only the voxels of its inputs. A second input is on the finer grid that the first was
/// pooled from, whose curve it then continues.
class Serialize final : public Op {
 public:
  explicit Serialize(NodeReader& reader) : has_finer_(reader.input_count() > 1) {
    if (reader.input_count() > 2) {
      fail(ErrorKind::file, "serialize has ", reader.input_count(), " inputs; expected 1 or 2");
    }
    if (reader.graph().is_stored) check_dims(reader.graph().dims);
    const int order =
        reader.attributes().choice("order", {"z", "z-trans", "hilbert", "hilbert-trans"});
    is_hilbert_ = order >= 2;
    swaps_axes_ = order % 2 == 1;
    if (has_finer_) {
      reader.input(1, Rows::voxels);
      dropped_levels_ = static_cast<int>(reader.attributes().integer("levels", 0, key_bits));
    }
    reader.add_output({Rows::voxels, reader.input(0, Rows::voxels).type.grid, 0, DType::int32});
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::given; }

  void forward(ForwardCall& call) const override {
    CoordinateSet& voxels = CoordinateSet::of(call.input_voxels());
    CoordinateSet* finer = has_finer_ ? &CoordinateSet::of(call.input_voxels(1)) : nullptr;
    check_dims(voxels.dims);
    if (finer != nullptr) check_dims(finer->dims);
    const Tensor& order = call.output();
    const Stream& stream = op_stream(call.name(), order, call.input_voxels().indices(),
                                     call.input_voxels(has_finer_ ? 1 : 0).indices());
    if (voxels.rows == 0) return;

    // The host's bounds may be loose. They decide only how many bits are sorted.
    MakeCurveKeys make_keys = describe_curve(voxels, finer);
    const int bits =
        bits_in(voxels.bounds.high[0]) + make_keys.bits[0] + make_keys.bits[1] + make_keys.bits[2];
    if (bits > code_bits) {
      fail(ErrorKind::value, "serialize: the cells reach ",
           std::ranges::max(largest_cells(voxels.bounds)), ", so their codes need ", bits,
           " bits; the limit is ", code_bits, ", so use larger voxels or a smaller cloud");
    }
    std::optional<BoundsFinder> bounds;
    std::optional<BoundsFinder> finer_bounds;
    const auto measure = [&](std::optional<BoundsFinder>& finder, CoordinateSet& set) {
      finder.emplace(set.device).measure(stream, set.indices(stream));
      return finder->summary();
    };
    if (is_hilbert_ || std::ranges::min(voxels.bounds.low) < 0) {
      make_keys.bounds = measure(bounds, voxels);
    }
    if (is_hilbert_ && finer != nullptr && finer->rows > 0) {
      make_keys.finer_bounds = measure(finer_bounds, *finer);
    }
    make_keys.cells = voxels.cells(stream);
    sort(stream, make_keys, std::max(bits, 1), order);
  }

 private:
  static void check_dims(int dims) {
    if (dims != 3) fail(ErrorKind::value, "serialize: got voxels with ", dims, " axes; expected 3");
  }

  MakeCurveKeys describe_curve(const CoordinateSet& voxels, const CoordinateSet* finer) const {
    MakeCurveKeys curve{};
    curve.dropped_levels = dropped_levels_;
    curve.is_hilbert = is_hilbert_;
    curve.swaps_axes = swaps_axes_;
    std::array<std::int64_t, 3> largest = largest_cells(voxels.bounds);
    if (swaps_axes_) std::swap(largest[0], largest[1]);
    int depth = curve_depth(std::ranges::max(largest));
    if (finer != nullptr) {
      const int finer_depth = curve_depth(std::ranges::max(largest_cells(finer->bounds)));
      depth = std::max(depth, finer_depth - dropped_levels_);
    }
    for (int axis = 0; axis < 3; ++axis) {
      curve.bits[axis] = is_hilbert_ ? depth : bits_in(largest.at(axis));
    }
    return curve;
  }

  /// Stable sorts by parts of the code, the least significant first.
  static void sort(const Stream& stream, MakeCurveKeys make_keys, int bits, const Tensor& order) {
    const auto rows = static_cast<std::int32_t>(order.size());
    const Tensor keys = empty({2, rows}, DType::uint32, order.device());
    const Tensor values = empty({rows}, DType::int32, order.device());
    make_keys.keys = keys.data<std::uint32_t>();
    make_keys.rows = values.data<std::int32_t>();
    while (make_keys.first_bit < bits) {
      const int rest = bits - make_keys.first_bit;
      make_keys.key_bits = rest <= key_bits ? rest : partial_key_bits;
      for_each_item(stream, rows, make_keys);
      submit(stream,
             SortPairsJob{make_keys.keys, make_keys.rows, make_keys.keys + rows,
                          order.data<std::int32_t>(), rows, key_bits / 8, make_keys.key_bits});
      make_keys.first_bit += make_keys.key_bits;
      make_keys.order = order.data<std::int32_t>();
    }
  }

  bool has_finer_;
  bool is_hilbert_ = false;
  bool swaps_axes_ = false;
  int dropped_levels_ = 0;
};

const OpFamily serialize_family{{"serialize", OpDefinition::any_count, make_op<Serialize>()}};

}  // namespace
}  // namespace pumice::detail::graph
