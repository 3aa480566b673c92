#pragma once

// Runs of neighbouring elements, which move with one instruction.

#include <cstdint>

#include <sycl/sycl.hpp>

#include <pumice/kernel/walk.hpp>

#include "core/elements.hpp"
#include "core/jobs/edges.hpp"

// No wide vector crosses a call on the host, whose convention for them this warns of.
#pragma clang diagnostic ignored "-Wpsabi"

namespace pumice::detail::sycl_target {

template <class T>
inline constexpr int gpu_lanes = 16 / sizeof(T);
template <class T>
inline constexpr int cpu_lanes = 64 / sizeof(T);

template <class T, int lanes = gpu_lanes<T>>
using Vector = T __attribute__((ext_vector_type(lanes)));

/// The bytes of a vector of any elements.
using RawVector = Vector<std::uint32_t>;

/// Moves the first `count` elements of a run, which may be none, widened for summing.
template <class T, int lanes = gpu_lanes<SumOf<T>>>
class Run {
 public:
  using Sums = Vector<SumOf<T>, lanes>;

  /// The other lanes are zero.
  PUMICE_IN_KERNEL static Sums load(const T* from, int count) {
    Sums values = 0;
    if (moves_at_once(from, count)) {
      const Words words = *reinterpret_cast<const StoredWords*>(from);
#pragma unroll
      for (int i = 0; i < lanes; ++i) values[i] = from_bits<T>(words[i]);
    } else {
#pragma unroll
      for (int i = 0; i < lanes; ++i) {
        if (i < count) values[i] = from[i];
      }
    }
    return values;
  }

  PUMICE_IN_KERNEL static void store(T* to, int count, Sums values) {
    if (moves_at_once(to, count)) {
      Words words;
#pragma unroll
      for (int i = 0; i < lanes; ++i) words[i] = to_bits(static_cast<T>(values[i]));
      *reinterpret_cast<StoredWords*>(to) = words;
    } else {
#pragma unroll
      for (int i = 0; i < lanes; ++i) {
        if (i < count) to[i] = static_cast<T>(values[i]);
      }
    }
  }

 private:
  /// Only a GPU's vectors must be aligned.
  static constexpr std::size_t alignment = sizeof(T) * (lanes == cpu_lanes<SumOf<T>> ? 1 : lanes);
  using Words = Vector<Word<sizeof(T)>, lanes>;
  using StoredWords __attribute__((aligned(alignment))) = Words;

  static bool moves_at_once(const T* address, int count) {
    return count >= lanes &&
           (alignment == sizeof(T) || reinterpret_cast<std::uintptr_t>(address) % alignment == 0);
  }
};

}  // namespace pumice::detail::sycl_target
