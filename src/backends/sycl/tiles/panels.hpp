#pragma once

// How a tile's operands pass from global memory to local memory.

#include <type_traits>

#include "backends/sycl/tiles/nvidia.hpp"
#include "backends/sycl/vectors.hpp"
#include "core/integer_math.hpp"

namespace pumice::detail::sycl_target {

template <class T>
struct alignas(RawVector) Elements {
  T at[gpu_lanes<T>];
};

/// A float that is rounded to the ten bits of fraction that matrix units read.
struct Tf32 {
  std::uint32_t bits;

  Tf32() = default;
  explicit Tf32(float value)
      : bits((value == value ? to_bits(value) + 0x1000U : 0x7fc00000U) & ~0x1fffU) {}
};

/// `Lines` runs of `Length` elements, converted to `Staged`. `Turns` stores their transpose.
template <class Element, class Staged, int Lines, int Length, bool Turns = false>
struct alignas(32) Panel {
  static constexpr int lines = Lines;
  static constexpr int lanes = gpu_lanes<Element>;
  static constexpr int line_vectors = Length / lanes;
  static constexpr bool is_verbatim = std::is_same_v<Element, Staged> && !Turns;
  /// With an odd number of vectors, the same one of 8 successive lines meets every bank once.
  static constexpr int pitch = (Turns ? Lines : Length) + gpu_lanes<Staged>;

  Staged at[Turns ? Length : Lines][pitch];

  PUMICE_IN_KERNEL void put(unsigned line, unsigned vector, RawVector raw) {
    const auto given = bit_cast<Elements<Element>>(raw);
    if constexpr (is_verbatim) {
      reinterpret_cast<RawVector*>(at[line])[vector] = raw;
    } else if constexpr (Turns) {
#pragma unroll
      for (int i = 0; i < lanes; ++i) at[vector * lanes + i][line] = Staged(given.at[i]);
    } else {
#pragma unroll
      for (int first = 0; first < lanes; first += gpu_lanes<Staged>) {
        Elements<Staged> part;
#pragma unroll
        for (int i = 0; i < gpu_lanes<Staged>; ++i) part.at[i] = Staged(given.at[first + i]);
        *reinterpret_cast<RawVector*>(&at[line][vector * lanes + first]) =
            bit_cast<RawVector>(part);
      }
    }
  }
};

/// One item's share of a panel, on its way there. In each pass it takes one vector of one line.
/// With two stages the vectors wait in registers, and with more they are copied straight there.
template <class Target, int Items, int Stages = 2>
class Fetcher {
  static constexpr bool is_direct = Stages > 2;
  static_assert(!is_direct || Target::is_verbatim);
  static constexpr int line_vectors = Target::line_vectors;
  static constexpr int vectors = Target::lines * line_vectors;

 public:
  static constexpr int passes = ceil_div(vectors, Items);

  explicit Fetcher(unsigned id) : id_(id) {}

  PUMICE_IN_KERNEL bool takes(int pass) const {
    return (pass + 1) * Items <= vectors || pass * Items + id_ < vectors;
  }
  PUMICE_IN_KERNEL int line(int pass) const {
    if (Items % line_vectors == 0) return pass * (Items / line_vectors) + id_ / line_vectors;
    return (pass * Items + id_) / line_vectors;
  }
  /// Of the vector's first element.
  PUMICE_IN_KERNEL int offset(int pass) const { return vector(pass) * Target::lanes; }

  /// Takes zeros unless `exists`.
  PUMICE_IN_KERNEL void fetch([[maybe_unused]] Target& next, int pass, const void* source,
                              bool exists) {
    if constexpr (is_direct) {
      if (takes(pass)) start_copy(&next.at[line(pass)][offset(pass)], source, exists);
    } else {
      held_[pass] = 0;
      if (exists && takes(pass)) held_[pass] = *static_cast<const RawVector*>(source);
    }
  }
  PUMICE_IN_KERNEL void hold(int pass, RawVector raw) { held_[pass] = raw; }

  /// Leaves out the lines for which `is_needed` is false.
  template <class IsNeeded>
  PUMICE_IN_KERNEL void put(Target& panel, const IsNeeded& is_needed) const {
    if constexpr (is_direct) return;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (takes(pass) && is_needed(line(pass))) panel.put(line(pass), vector(pass), held_[pass]);
    }
  }
  PUMICE_IN_KERNEL void put(Target& panel) const {
    put(panel, [](int /*line*/) { return true; });
  }

 private:
  PUMICE_IN_KERNEL int vector(int pass) const {
    return (Items % line_vectors == 0 ? id_ : pass * Items + id_) % line_vectors;
  }

  unsigned id_;
  RawVector held_[passes];
};

/// Works through a tile's depth in stages. While one is multiplied the next ones are on their way,
/// so each needs one barrier. `fetch(stage)` returns 0 at the end, and otherwise a byte that `put`
/// and `multiply` get with that stage.
template <class Tile, class Stage, int Stages>
PUMICE_IN_KERNEL inline void run_stages(sycl::group<1> group, Tile& tile, Stage (&stages)[Stages]) {
  unsigned on_their_way = 0;
  const auto fetch = [&](Stage& stage, int place) PUMICE_IN_KERNEL {
    on_their_way |= tile.fetch(stage) << 8 * place;
    if constexpr (Stages > 2) close_batch_of_copies();
  };
#pragma unroll 1
  for (int stage = 0; stage < Stages - 1; ++stage) fetch(stages[stage], stage);
  int spare = Stages - 1;
#pragma unroll 1
  for (int turn = 0; on_their_way != 0; spare = turn, turn = turn + 1 == Stages ? 0 : turn + 1) {
    const unsigned tag = on_their_way & 0xff;
    on_their_way >>= 8;
    tile.put(stages[turn], tag);
    if constexpr (Stages > 2) wait_for_copies<Stages - 2>();
    sycl::group_barrier(group);
    fetch(stages[spare], Stages - 2);
    tile.multiply(stages[turn], tag);
  }
}

}  // namespace pumice::detail::sycl_target
