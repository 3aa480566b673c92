#pragma once

// How a tile's operands pass from global memory, through registers, to local memory.

#include <type_traits>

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
  /// With an odd number of vectors, the same one of 8 successive lines meets every bank once.
  static constexpr int pitch = (Turns ? Lines : Length) + gpu_lanes<Staged>;

  Staged at[Turns ? Length : Lines][pitch];

  PUMICE_IN_KERNEL void put(unsigned line, unsigned vector, RawVector raw) {
    const auto given = bit_cast<Elements<Element>>(raw);
    if constexpr (std::is_same_v<Element, Staged> && !Turns) {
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
template <class Target, int Items>
class Fetcher {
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
  PUMICE_IN_KERNEL void fetch(int pass, const void* source, bool exists) {
    held_[pass] = 0;
    if (exists && takes(pass)) held_[pass] = *static_cast<const RawVector*>(source);
  }
  PUMICE_IN_KERNEL void hold(int pass, RawVector raw) { held_[pass] = raw; }

  PUMICE_IN_KERNEL void put_pass(Target& panel, int pass) const {
    if (takes(pass)) panel.put(line(pass), vector(pass), held_[pass]);
  }
  /// Leaves out the lines for which `is_needed` is false.
  template <class IsNeeded>
  PUMICE_IN_KERNEL void put(Target& panel, const IsNeeded& is_needed) const {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (is_needed(line(pass))) put_pass(panel, pass);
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

/// Works through a tile's depth in stages. While one stage is multiplied, the next is on its way
/// from global memory to registers, so each needs one barrier. `fetch()` is false at the end.
template <class Tile, class Stage>
PUMICE_IN_KERNEL inline void run_stages(sycl::group<1> group, Tile& tile, Stage (&stages)[2]) {
  bool has_more = tile.fetch();
#pragma unroll 1
  for (int turn = 0; has_more; turn ^= 1) {
    tile.put(stages[turn]);
    sycl::group_barrier(group);
    has_more = tile.fetch();
    tile.multiply(stages[turn]);
  }
}

}  // namespace pumice::detail::sycl_target
