#include "sparse/maps/neighbor_maps.hpp"

#include "sparse/maps/joint_launch.hpp"
#include "sparse/maps/map_tables.hpp"
#include "sparse/maps/window.hpp"

namespace pumice::detail {
namespace {

using Pairing = MapTables::Pairing;

/// One map that is being built.
class NeighborSearch {
 public:
  NeighborSearch(std::string_view op, CoordinateSet& set, const GridWindow& window)
      : set_(set),
        window_(window),
        pairing_(set.may_repeat           ? Pairing::shared_inputs
                 : window.taps() % 2 == 1 ? Pairing::mirrored
                                          : Pairing::one_to_one) {
    for (int a = 0; a < max_grid_dims; ++a) {
      GridWindow::Axis& axis = window_.axis[window.first_axis_fastest ? max_grid_dims - 1 - a : a];
      axis.padding = (axis.size - 1) / 2 * axis.dilation;
      centre_ = centre_ * axis.size + (axis.size - 1) / 2;
    }
    fine_bounds(op, window_, set.bounds);
  }

  Shape table_shape() const { return {window_.taps(), set_.rows}; }
  /// The table's entries from this tap on must start as -1.
  int first_blank_tap() const { return is_mirrored() ? centre_ + 1 : window_.taps(); }

  LookUpTaps kernel(const CellLookup& lookup, const Tensor& table) const {
    return {lookup, lookup.cells, window_, map_table(table), centre_, is_mirrored()};
  }

  CachedMap result(const Stream& stream, const Tensor& table) const {
    return {std::nullopt, std::make_shared<MapTables>(stream, window_, table, set_.rows, pairing_,
                                                      set_.may_repeat)};
  }

 private:
  bool is_mirrored() const { return pairing_ == Pairing::mirrored; }

  CoordinateSet& set_;
  GridWindow window_;
  Pairing pairing_;
  int centre_ = 0;
};

std::vector<NeighborRequest> choose_small(std::span<const NeighborRequest> requests) {
  std::vector<NeighborRequest> chosen;
  std::int64_t entries = 0;
  for (const auto& [set, window] : requests) {
    const std::int64_t own = set->rows * window.taps();
    if (own == 0 || entries + own > most_joint_entries) continue;
    if (set->has_map(MapKind::submanifold, window)) continue;
    chosen.push_back({set, window});
    entries += own;
  }
  return chosen;
}

}  // namespace

CachedMap map_to_same_rows(std::string_view op, CoordinateSet& set, const GridWindow& window) {
  const NeighborSearch search(op, set, window);
  const Stream& stream = current_stream(set.device);
  const Tensor table = empty(search.table_shape(), DType::int32, set.device);
  const int first = search.first_blank_tap();
  if (const std::int64_t blank = (window.taps() - first) * set.rows; blank > 0) {
    backend_of(stream).fill_bytes(stream, &map_table(table).at(first, 0), 0xff,
                                  blank * sizeof(std::int32_t));
  }
  const LookUpTaps look_up = search.kernel(set.lookup(stream), table);
  for_each_item(stream, look_up.items(), look_up);
  return search.result(stream, table);
}

void build_together(std::string_view op, std::span<const NeighborRequest> requests) {
  const std::vector<NeighborRequest> chosen = choose_small(requests);
  if (chosen.size() < 2) return;
  const Stream& stream = current_stream(chosen[0].set->device);
  std::vector<NeighborSearch> searches;
  std::vector<Shape> shapes;
  std::vector<CoordinateSet*> unhashed;
  for (const auto& [set, window] : chosen) {
    shapes.push_back(searches.emplace_back(op, *set, window).table_shape());
    if (!set->has_slots() && std::ranges::count(unhashed, set) == 0) unhashed.push_back(set);
  }
  for (CoordinateSet* set : unhashed) shapes.push_back({RowTable::sized_for(set->rows).capacity()});
  const std::vector<Tensor> blanks = blank_arrays(stream, shapes);
  const std::span slots = std::span(blanks).subspan(chosen.size());

  JointLaunch<InsertCells> insert;
  for (std::size_t i = 0; i < unhashed.size(); ++i) {
    insert.add(unhashed[i]->rows, {lookup_in(unhashed[i]->indices(stream), slots[i]), nullptr});
  }
  insert.run(stream);
  for (std::size_t i = 0; i < unhashed.size(); ++i) unhashed[i]->adopt_slots(stream, slots[i]);

  JointLaunch<LookUpTaps> look_up;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const LookUpTaps own = searches[i].kernel(chosen[i].set->lookup(stream), blanks[i]);
    look_up.add(own.items(), own);
  }
  look_up.run(stream);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    chosen[i].set->cached_map(MapKind::submanifold, chosen[i].window,
                              [&] { return searches[i].result(stream, blanks[i]); });
  }
}

}  // namespace pumice::detail
