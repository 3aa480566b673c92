#include "sparse/maps/map_tables.hpp"

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/edge_list.hpp"
#include "sparse/maps/joint_launch.hpp"

namespace pumice::detail {
namespace {

std::unique_ptr<TapTable> swap_ends(const Stream& stream, TapTable& table,
                                    const sparse::Coordinates* repeating) {
  Tensor swapped = blank_table(stream, table.taps, table.inputs);
  for_each_item(stream, table.rows,
                SwapEnds{map_table(table.entries(stream)), table.taps, map_table(swapped)});
  if (repeating != nullptr) {
    const Tensor first_rows = repeating->find(repeating->indices());
    swapped = where(less(swapped, 0), transpose(in_order(transpose(swapped), first_rows)), swapped);
  }
  return std::make_unique<TapTable>(stream, swapped, table.rows, table.window);
}

std::unique_ptr<TapTable> chain_by_input(std::string_view op, const Stream& stream,
                                         TapTable& table) {
  if (table.rows * table.taps > max_rows) {
    fail(ErrorKind::value, op, ": with repeated coordinates, ", table.rows, " rows times ",
         table.taps, " taps is over the limit of ", max_rows, ", so merge them or split the cloud");
  }
  const Device device = stream.device();
  const EdgeList list{empty({table.rows * table.taps}, DType::int32, device),
                      empty({table.rows * table.taps}, DType::int32, device),
                      empty({table.rows + 1}, DType::int64, device), table.inputs, table.window};
  for_each_item(
      stream, table.rows + 1,
      ListEntries{map_table(table.entries(stream)), table.taps, list.index.data<std::int32_t>(),
                  list.tap.data<std::int32_t>(), list.splits.data<std::int64_t>()});
  return link_inverted(stream, list, {});
}

}  // namespace

TapTable& MapTables::forward(std::string_view op, const Stream& stream,
                             const sparse::KernelMap& map) {
  if (map.inputs().device() != stream.device()) {
    fail(ErrorKind::value, op, ": got features on ", stream.device(), " and a map on ",
         map.inputs().device());
  }
  MapTables& tables = *map.tables_;
  if (!map.swapped_) return tables.built_;
  const std::scoped_lock lock(tables.mutex_);
  if (tables.swapped_ == nullptr) {
    tables.swapped_ =
        swap_ends(stream, tables.built_, tables.inputs_repeat_ ? &map.outputs() : nullptr);
  }
  return *tables.swapped_;
}

sparse::KernelMap MapTables::choose_taps(const sparse::KernelMap& map,
                                         const std::vector<int>& taps) {
  MapTables& whole = *map.tables_;
  const std::scoped_lock lock(whole.mutex_);
  std::shared_ptr<MapTables>& chosen = whole.by_chosen_taps_[taps];
  if (chosen == nullptr) {
    const Stream& stream = current_stream(map.inputs().device());
    std::vector<Tensor> rows;
    rows.reserve(taps.size());
    for (const int tap : taps) rows.push_back(select(whole.built_.entries(stream), 0, tap));
    GridWindow list;
    list.axis[0].size = static_cast<int>(taps.size());
    const bool is_mirrored = whole.pairing_ == Pairing::mirrored;
    chosen = std::make_shared<MapTables>(stream, list, stack(rows), whole.built_.inputs,
                                         is_mirrored ? Pairing::one_to_one : whole.pairing_,
                                         whole.inputs_repeat_);
  }
  return {map.inputs(), map.outputs(), chosen, map.swapped_};
}

void MapTables::swap_together(const Stream& stream,
                              std::span<const sparse::KernelMap* const> maps) {
  std::vector<MapTables*> chosen;
  std::vector<Shape> shapes;
  std::int64_t entries = 0;
  for (const sparse::KernelMap* map : maps) {
    MapTables& tables = *map->tables_;
    const std::int64_t own = tables.taps() * tables.built_.inputs;
    if (!map->swapped_ || tables.inputs_repeat_ || entries + own > most_joint_entries) continue;
    if (const std::scoped_lock lock(tables.mutex_); tables.swapped_ != nullptr) continue;
    chosen.push_back(&tables);
    shapes.push_back({tables.taps(), tables.built_.inputs});
    entries += own;
  }
  if (chosen.size() < 2) return;
  const std::vector<Tensor> swapped = blank_arrays(stream, shapes);
  JointLaunch<SwapEnds> swap;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    TapTable& table = chosen[i]->built_;
    swap.add(table.rows, {map_table(table.entries(stream)), table.taps, map_table(swapped[i])});
  }
  swap.run(stream);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const TapTable& table = chosen[i]->built_;
    const std::scoped_lock lock(chosen[i]->mutex_);
    if (chosen[i]->swapped_ != nullptr) continue;
    chosen[i]->swapped_ = std::make_unique<TapTable>(stream, swapped[i], table.rows, table.window);
  }
}

MapTables::Adjoint MapTables::adjoint(std::string_view op, const Stream& stream,
                                      const sparse::KernelMap& map) {
  MapTables& tables = *map.tables_;
  TapTable& table = forward(op, stream, map);
  if (tables.pairing_ == Pairing::mirrored) return {table, true};
  const bool is_one_to_one = tables.pairing_ == Pairing::one_to_one;
  if (is_one_to_one && !tables.inputs_repeat_) return {forward(op, stream, map.inverse()), false};
  auto& slot = map.swapped_ ? tables.swapped_adjoint_ : tables.built_adjoint_;
  const std::scoped_lock lock(tables.mutex_);
  if (slot == nullptr) {
    slot = is_one_to_one && !map.swapped_ ? swap_ends(stream, table, nullptr)
                                          : chain_by_input(op, stream, table);
  }
  return {*slot, false};
}

}  // namespace pumice::detail
