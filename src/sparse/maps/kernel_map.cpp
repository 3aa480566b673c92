#include <pumice/sparse/kernel_map.hpp>

#include <algorithm>

#include "core/op_stream.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/maps/map_tables.hpp"
#include "sparse/maps/neighbor_maps.hpp"
#include "sparse/maps/new_rows.hpp"
#include "sparse/maps/window.hpp"

namespace pumice::detail {
namespace {

using sparse::Coordinates;
using sparse::OutputRule;
using Pairing = MapTables::Pairing;
using Rule = Proposer::Rule;

Tensor look_up_taps(std::string_view op, const Stream& stream, CoordinateSet& fine,
                    CoordinateSet& coarse, const GridWindow& window) {
  fine_bounds(op, window, coarse.bounds);
  Tensor table = empty({window.taps(), coarse.rows}, DType::int32, fine.device);
  const LookUpTaps look_up{fine.lookup(stream), coarse.cells(stream), window, map_table(table)};
  for_each_item(stream, look_up.items(), look_up);
  return table;
}

/// The distinct sites that the inputs propose are the outputs, and the proposals are the pairs, so
/// nothing is looked up. The rule "cells" is the exception, since its sites ignore the window.
CachedMap map_to_new_rows(std::string_view op, CoordinateSet& inputs, const GridWindow& window,
                          Rule rule, const Bounds& bounds, const std::vector<int>& extent) {
  const Stream& stream = current_stream(inputs.device);
  const NewRows found = find_new_rows(op, stream, inputs, window, rule, bounds, extent);
  const Coordinates outputs = CoordinateSet::make(stream, found.cells, bounds, extent);
  const Tensor table = rule == Rule::coarse_cell
                           ? look_up_taps(op, stream, inputs, CoordinateSet::of(outputs), window)
                           : found.table;
  return {outputs, std::make_shared<MapTables>(stream, window, table, inputs.rows,
                                               Pairing::one_to_one, inputs.may_repeat)};
}

/// Whether the window is its output's cell, so that every input is linked to that output alone.
bool covers_its_cell(const GridWindow& window) {
  return std::ranges::all_of(window.axis, [](const GridWindow::Axis& axis) {
    return axis.size == axis.stride && axis.padding == 0 && axis.dilation == 1;
  });
}

CachedMap make_map(std::string_view op, CoordinateSet& set, MapKind kind,
                   const GridWindow& window) {
  const auto to_coarse_rows = [&](Rule proposals, OutputRule rule) {
    return map_to_new_rows(op, set, window, proposals, coarse_bounds(op, window, set.bounds, rule),
                           coarse_extent(op, window, set.extent, rule));
  };
  switch (kind) {
    case MapKind::submanifold: return map_to_same_rows(op, set, window);
    case MapKind::strided: return to_coarse_rows(Rule::coarse_reached, OutputRule::reached);
    case MapKind::strided_cells:
      return to_coarse_rows(covers_its_cell(window) ? Rule::coarse_reached : Rule::coarse_cell,
                            OutputRule::cells);
    case MapKind::transposed: break;
  }
  return map_to_new_rows(op, set, window, Rule::fine_reached, fine_bounds(op, window, set.bounds),
                         fine_extent(op, window, set.extent));
}

GridWindow window_of(std::string_view op, const MapSpec& spec, int dims) {
  GridWindow window = checked_window(op, spec.window, dims);
  window.first_axis_fastest = spec.first_axis_fastest;
  return window;
}

sparse::KernelMap map_onto(const Coordinates& fine, const Coordinates& coarse,
                           const MapSpec& spec) {
  constexpr std::string_view op = "map_between";
  const Stream& stream = op_stream(op, fine.indices(), coarse.indices());
  if (fine.dims() != coarse.dims()) {
    fail(ErrorKind::value, op, ": got coordinates with ", fine.dims(), " and with ", coarse.dims(),
         " dims; they must match");
  }
  const GridWindow window = window_of(op, spec, fine.dims());
  CoordinateSet& inputs = CoordinateSet::of(fine);
  CoordinateSet& outputs = CoordinateSet::of(coarse);
  for (const MapKind kind : {MapKind::strided_cells, MapKind::strided}) {
    if (auto tables = inputs.tables_that_made(coarse, kind, window)) {
      return MapTables::make(fine, coarse, std::move(tables));
    }
  }
  // Where coarse rows repeat, each of them reads the fine ones, which those tables do not say.
  if (auto tables = outputs.tables_that_made(fine, MapKind::transposed, window);
      tables != nullptr && !outputs.may_repeat) {
    return MapTables::make(coarse, fine, std::move(tables)).inverse();
  }
  const auto build = [&] {
    const Pairing pairing = outputs.may_repeat ? Pairing::shared_inputs : Pairing::one_to_one;
    return std::make_shared<MapTables>(stream, window,
                                       look_up_taps(op, stream, inputs, outputs, window),
                                       fine.rows(), pairing, inputs.may_repeat);
  };
  return MapTables::make(fine, coarse, inputs.cached_tables_onto(coarse, window, build));
}

sparse::KernelMap map_of_all_taps(const MapSpec& spec, const Coordinates& inputs,
                                  const Coordinates* onto) {
  if (onto != nullptr) {
    return spec.kind == MapKind::transposed ? map_onto(*onto, inputs, spec).inverse()
                                            : map_onto(inputs, *onto, spec);
  }
  const std::string_view op = spec.kind == MapKind::submanifold  ? "submanifold_map"
                              : spec.kind == MapKind::transposed ? "transposed_map"
                                                                 : "strided_map";
  const GridWindow window = window_of(op, spec, inputs.dims());
  CoordinateSet& set = CoordinateSet::of(inputs);
  CachedMap map =
      set.cached_map(spec.kind, window, [&] { return make_map(op, set, spec.kind, window); });
  return MapTables::make(inputs, map.new_outputs.value_or(inputs), std::move(map.tables));
}

}  // namespace

sparse::KernelMap build_map(const MapSpec& spec, const Coordinates& inputs,
                            const Coordinates* onto) {
  const sparse::KernelMap map = map_of_all_taps(spec, inputs, onto);
  return spec.taps.empty() ? map : MapTables::choose_taps(map, spec.taps);
}

void expect_submanifold_maps(std::span<const WantedMap> maps) {
  constexpr std::string_view op = "submanifold_map";
  if (maps.size() < 2 || maps[0].inputs->device().is_host()) return;
  std::vector<NeighborRequest> requests;
  for (const auto& [spec, inputs] : maps) {
    requests.push_back({&CoordinateSet::of(*inputs), window_of(op, *spec, inputs->dims())});
  }
  build_together(op, requests);
}

}  // namespace pumice::detail

namespace pumice::sparse {

using detail::build_map;
using detail::MapKind;

int KernelMap::taps() const { return tables_->taps(); }

Tensor KernelMap::table() const {
  const Stream& stream = current_stream(inputs_.device());
  return detail::MapTables::forward("table", stream, *this).entries(stream);
}

KernelMap KernelMap::inverse() const { return {outputs_, inputs_, tables_, !swapped_}; }

KernelMap submanifold_map(const Coordinates& coordinates, const std::vector<int>& size,
                          const std::vector<int>& dilation) {
  return build_map({MapKind::submanifold, {.size = size, .dilation = dilation}}, coordinates);
}

KernelMap strided_map(const Coordinates& inputs, const Window& window, OutputRule rule) {
  return build_map({rule == OutputRule::cells ? MapKind::strided_cells : MapKind::strided, window},
                   inputs);
}

KernelMap transposed_map(const Coordinates& inputs, const Window& window) {
  return build_map({MapKind::transposed, window}, inputs);
}

KernelMap map_between(const Coordinates& fine, const Coordinates& coarse, const Window& window) {
  return build_map({MapKind::strided, window}, fine, &coarse);
}

}  // namespace pumice::sparse
