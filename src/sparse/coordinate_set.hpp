#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include <pumice/sparse/coordinates.hpp>

#include "core/mutex.hpp"
#include "kernels/geometry/maps.hpp"
#include "sparse/cached_tensor.hpp"
#include "sparse/cells.hpp"
#include "sparse/maps/map_spec.hpp"

namespace pumice::detail {

class MapTables;

/// Holds no reference to its inputs, which own it.
struct CachedMap {
  std::optional<sparse::Coordinates> new_outputs;
  std::shared_ptr<MapTables> tables;
};

/// `slots` has 32-bit words, as many as a RowTable for the cells has.
CellLookup lookup_in(const Tensor& cells, const Tensor& slots);

/// What the copies of one sparse::Coordinates share.
class CoordinateSet {
 public:
  CoordinateSet(const Stream& stream, const Tensor& indices, const Bounds& box,
                std::vector<int> sizes, bool repeats);

  /// Takes over `indices`, which `stream` has filled with cells inside `box`.
  static sparse::Coordinates make(const Stream& stream, const Tensor& indices, const Bounds& box,
                                  std::vector<int> sizes = {}, bool repeats = false) {
    return sparse::Coordinates(
        std::make_shared<CoordinateSet>(stream, indices, box, std::move(sizes), repeats));
  }
  static CoordinateSet& of(const sparse::Coordinates& coordinates) { return *coordinates.set_; }

  const Tensor& indices(const Stream& stream) { return indices_.get(stream); }
  CellArray cells(const Stream& stream) { return cell_array(indices(stream)); }
  CellLookup lookup(const Stream& stream);
  bool has_slots() { return slots_.is_set(); }
  /// Takes over a lookup table that was filled elsewhere, unless it has one.
  void adopt_slots(const Stream& stream, const Tensor& slots) { slots_.set(stream, slots); }
  /// `wanted`, checked to hold every batch; by default the least count that does.
  std::int64_t batch_count(std::string_view op, std::optional<std::int64_t> wanted) const;

  bool has_map(MapKind kind, const GridWindow& window) {
    const std::scoped_lock lock(maps_mutex_);
    return find_map(kind, window) != maps_.end();
  }

  template <class Build>
  CachedMap cached_map(MapKind kind, const GridWindow& window, const Build& build) {
    const std::scoped_lock lock(maps_mutex_);
    const auto known = find_map(kind, window);
    if (known != maps_.end()) {
      if (known->map.new_outputs || kind == MapKind::submanifold) return known->map;
      if (auto outputs = known->outputs.lock()) {
        return {sparse::Coordinates(std::move(outputs)), known->map.tables};
      }
      maps_.erase(known);
    }
    const CachedMap map = build();
    Entry entry{kind, window, map, {}};
    if (map.new_outputs) {
      entry.outputs = map.new_outputs->set_;
      of(*map.new_outputs).depth_ = (depth_ + 1) % most_depth;
      if (depth_ + 1 == most_depth) entry.map.new_outputs.reset();
    }
    maps_.push_back(std::move(entry));
    return map;
  }

  /// The tables of the map of this kind that made `outputs` of these voxels, or null.
  std::shared_ptr<MapTables> tables_that_made(const sparse::Coordinates& outputs, MapKind kind,
                                              const GridWindow& window) {
    const std::scoped_lock lock(maps_mutex_);
    const auto known = find_map(kind, window);
    const bool is_made = known != maps_.end() && known->outputs.lock() == outputs.set_;
    return is_made ? known->map.tables : nullptr;
  }

  /// The tables from these voxels to given ones. Only the latest few are kept, and they do not keep
  /// those voxels alive.
  template <class Build>
  std::shared_ptr<MapTables> cached_tables_onto(const sparse::Coordinates& coarse,
                                                const GridWindow& window, const Build& build) {
    const std::scoped_lock lock(maps_mutex_);
    std::erase_if(maps_onto_, [](const Entry& entry) { return entry.outputs.expired(); });
    for (const Entry& entry : maps_onto_) {
      if (entry.window == window && entry.outputs.lock() == coarse.set_) return entry.map.tables;
    }
    if (maps_onto_.size() == most_maps_onto) maps_onto_.erase(maps_onto_.begin());
    maps_onto_.push_back({MapKind::strided, window, {std::nullopt, build()}, coarse.set_});
    return maps_onto_.back().map.tables;
  }

  const Device device;
  const std::int64_t rows;
  const int dims;
  const Bounds bounds;
  const std::vector<int> extent;
  const bool may_repeat;

 private:
  struct Entry {
    MapKind kind;
    GridWindow window;
    CachedMap map;
    std::weak_ptr<CoordinateSet> outputs;
  };

  std::vector<Entry>::iterator find_map(MapKind kind, const GridWindow& window) {
    return std::ranges::find_if(
        maps_, [&](const Entry& entry) { return entry.kind == kind && entry.window == window; });
  }

  /// A list keeps alive the lists that were made from it, but only down to this depth. Otherwise
  /// the first state of a loop such as `state = conv(state)` would hold every later one.
  static constexpr int most_depth = 32;
  static constexpr std::size_t most_maps_onto = 8;
  int depth_ = 0;

  CachedTensor indices_;
  CachedTensor slots_;
  Mutex maps_mutex_;
  std::vector<Entry> maps_;
  std::vector<Entry> maps_onto_;
};

}  // namespace pumice::detail
