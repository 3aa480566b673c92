#include "sparse/continuous/placed_list.hpp"

#include <utility>

#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/continuous/job.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

using sparse::CoordinateMapping;
using sparse::FilterPlacement;
using sparse::Interpolation;

Tensor checked_positions(std::string_view op, const char* name, const Stream& stream,
                         const Tensor& given, std::int64_t count, DType dtype) {
  use_on(op, stream, given);
  check_tensor(op, name, given, {count, 3}, is_floating(given.dtype()) ? given.dtype() : dtype);
  return with_dense_rows(given.astype(dtype));
}

/// Contiguous and on the stream's device, from there or from the CPU.
Tensor fetched(std::string_view op, const Stream& stream, const Tensor& given, DType dtype) {
  if (!given.device().is_host()) use_on(op, stream, given);
  return given.astype(dtype).contiguous().to(stream.device());
}

/// [1 or centres, 1 or 3].
Tensor checked_extents(std::string_view op, const Stream& stream, const Tensor& given,
                       std::int64_t centres, DType dtype) {
  const std::int64_t rows = given.ndim() > 1 ? given.shape(0) : 1;
  const std::int64_t axes = given.ndim() > 0 ? given.shape(-1) : 1;
  if (given.ndim() > 2 || (rows != 1 && rows != centres) || (axes != 1 && axes != 3)) {
    fail(ErrorKind::value, op, ": got extents of shape ", given.shape(),
         "; expected a number, [3], or [1 or ", centres, ", 1 or 3]");
  }
  return reshape(fetched(op, stream, given, dtype), {rows, axes});
}

Tensor checked_offset(std::string_view op, const Stream& stream, const Tensor& given, DType dtype) {
  if (given.size() == 0) return {};
  check_tensor(op, "the offset", given, {3}, given.dtype());
  return fetched(op, stream, given, dtype);
}

template <class T>
PlacementRule<T> rule_of(const FilterPlacement& placement, const FilterSize& size) {
  const auto size_less = [&](int taps) {
    return Xyz<T>{static_cast<T>(size[0] - taps), static_cast<T>(size[1] - taps),
                  static_cast<T>(size[2] - taps)};
  };
  return {.last = size_less(1),
          .scale = size_less(placement.align_corners ? 1 : 0),
          .stretches_along_rays = placement.mapping == CoordinateMapping::ball_to_cube_radial,
          .keeps_volumes = placement.mapping == CoordinateMapping::ball_to_cube_volume_preserving,
          .takes_nearest = placement.interpolation == Interpolation::nearest_neighbor,
          .has_zero_border = placement.interpolation == Interpolation::linear_border};
}

void raise_place_findings(std::string_view op, ListFindings found) {
  const std::uint32_t unplaced = std::exchange(found.bad_tap, ListFindings::none);
  raise_findings(op, found);
  if (unplaced != ListFindings::none) {
    fail(ErrorKind::value, op, ": edge ", unplaced, " has no place in the filter; its extent must ",
         "be above 0, and its two positions and the offset must be finite");
  }
}

}  // namespace

PlacedList PlacedList::inverted(const Stream& stream) const {
  const Inversion inversion = invert(stream, edges, nullptr);
  return {{inversion.owners, {}, inversion.splits, edges.rows(), {}},
          places,
          size,
          is_on_taps,
          inversion.order};
}

PlacedList place_edges(std::string_view op, const Stream& stream, const CheckedList& list,
                       const FilterPlacement& placement, Centres centres, const FilterSize& size,
                       DType dtype) {
  const EdgeList& edges = list.edges;
  const bool is_precise = dtype == DType::float64 ||
                          placement.out_positions.dtype() == DType::float64 ||
                          placement.inp_positions.dtype() == DType::float64;
  const DType position_dtype = is_precise ? DType::float64 : DType::float32;
  const Tensor outputs = checked_positions(op, "out_positions", stream, placement.out_positions,
                                           edges.rows(), position_dtype);
  const Tensor inputs = checked_positions(op, "inp_positions", stream, placement.inp_positions,
                                          edges.sources, position_dtype);
  const Tensor extents =
      checked_extents(op, stream, placement.extents,
                      centres == Centres::inputs ? edges.sources : edges.rows(), dtype);
  const Tensor offset = checked_offset(op, stream, placement.offset, dtype);

  const DeviceFindings findings(stream);
  const DeviceFindings of_splits(stream);
  const ListRows rows = list.check_splits(stream, 0, edges.rows(), findings.words(), of_splits);
  const Tensor places = empty({edges.index.size(), 4}, dtype, stream.device());
  const auto place = [&]<class Position, class T>(Position /*position*/, T /*sum*/) {
    run_continuous_kernel(
        stream, edges.rows(),
        PlaceEdges<Position, T>{
            .list = rows,
            .factors = list.factors<T>(),
            .out_positions = row_array<const Position>(outputs),
            .inp_positions = row_array<const Position>(inputs),
            .centres_on_inputs = centres == Centres::inputs,
            .extents = {extents.data<T>(), extents.shape(0) > 1 ? extents.shape(1) : 0},
            .extent_step = extents.shape(1) > 1 ? 1 : 0,
            .offset = placement.align_corners ? nullptr : static_cast<const T*>(offset.data()),
            .rule = rule_of<T>(placement, size),
            .places = static_cast<Place<T>*>(places.data()),
            .findings = findings.words()});
  };
  if (dtype == DType::float64) {
    place(double{}, double{});
  } else if (is_precise) {
    place(double{}, float{});
  } else {
    place(float{}, float{});
  }
  raise_place_findings(op, findings.read(stream));
  return {{edges.index.astype(DType::int32), {}, edges.splits, edges.sources, {}},
          places,
          size,
          placement.interpolation == Interpolation::nearest_neighbor};
}

}  // namespace pumice::detail
