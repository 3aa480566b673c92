#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <pumice/sparse/coordinates.hpp>

#include "kernels/geometry/maps.hpp"
#include "sparse/cached_tensor.hpp"
#include "sparse/cells.hpp"
#include "sparse/map_spec.hpp"

namespace pumice::detail {

class MapTables;

/// Holds no reference to its inputs, which own it.
struct CachedMap {
  std::optional<sparse::Coordinates> new_outputs;
  std::shared_ptr<MapTables> tables;
};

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
  /// Takes over a lookup table that was needed before the set could be made.
  void adopt_slots(const Stream& stream, const Tensor& slots) { slots_.set(stream, slots); }
  /// `wanted`, checked to hold every batch; by default the least count that does.
  std::int64_t batch_count(std::string_view op, std::optional<std::int64_t> wanted) const;

  template <class Build>
  CachedMap cached_map(MapKind kind, const GridWindow& window, const Build& build) {
    const std::scoped_lock lock(maps_mutex_);
    for (const Entry& entry : maps_) {
      if (entry.kind == kind && entry.window == window) return entry.map;
    }
    maps_.push_back({kind, window, build()});
    return maps_.back().map;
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
  };

  CachedTensor indices_;
  CachedTensor slots_;
  std::mutex maps_mutex_;
  std::vector<Entry> maps_;
};

}  // namespace pumice::detail
