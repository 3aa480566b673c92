#pragma once

#include <map>
#include <memory>
#include <vector>

#include <pumice/sparse/kernel_map.hpp>

#include "core/mutex.hpp"
#include "sparse/maps/tap_table.hpp"

namespace pumice::detail {

/// What a KernelMap and its inverse share: a table for each, and for each one's adjoint.
class MapTables {
 public:
  enum class Pairing : std::uint8_t {
    one_to_one,     ///< Within a tap, no two outputs read one input.
    mirrored,       ///< One to one, and swapping the ends only reverses the order of the taps.
    shared_inputs,  ///< Outputs at one coordinate read the same inputs.
  };

  /// With `inputs_repeat`, the inverse gives each repeat of an input what it gives the first.
  MapTables(const Stream& stream, const GridWindow& window, const Tensor& table,
            std::int64_t inputs, Pairing pairing, bool inputs_repeat = false)
      : built_(stream, table, inputs, window), pairing_(pairing), inputs_repeat_(inputs_repeat) {}

  static sparse::KernelMap make(sparse::Coordinates inputs, sparse::Coordinates outputs,
                                std::shared_ptr<MapTables> tables) {
    return {std::move(inputs), std::move(outputs), std::move(tables), false};
  }

  int taps() const { return built_.taps; }

  /// Throws unless the map is on the stream's device.
  static TapTable& forward(std::string_view op, const Stream& stream, const sparse::KernelMap& map);

  /// The map with only these of its taps, in this order. It is cached with the whole one.
  static sparse::KernelMap choose_taps(const sparse::KernelMap& map, const std::vector<int>& taps);

  /// Makes the tables of several small inverses ahead of their use, in the launches of one.
  static void swap_together(const Stream& stream, std::span<const sparse::KernelMap* const> maps);

  struct Adjoint {
    TapTable& table;
    bool reverses_taps;
  };
  /// Every pair of the map with its ends swapped, as gradients need. Unlike the inverse, it leaves
  /// out none where outputs share an input.
  static Adjoint adjoint(std::string_view op, const Stream& stream, const sparse::KernelMap& map);

 private:
  TapTable built_;
  const Pairing pairing_;
  const bool inputs_repeat_;
  Mutex mutex_;  ///< Guards the tables below, which are made on first use.
  std::unique_ptr<TapTable> swapped_;
  std::unique_ptr<TapTable> built_adjoint_;
  std::unique_ptr<TapTable> swapped_adjoint_;
  std::map<std::vector<int>, std::shared_ptr<MapTables>> by_chosen_taps_;
};

}  // namespace pumice::detail
