#pragma once

#include <cstdint>

#include <pumice/half.hpp>

#include "core/device_code.hpp"
#include "core/jobs/edges.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

template <class V, int Width>
struct Pack {
  V at[Width];
};

/// Up to `Width` neighbouring channels of a row, which one work item handles. Each back end picks
/// the width that suits it.
template <int Width, bool OnGpu = true>
struct Channels {
  template <class V>
  using Values = Pack<V, Width>;

  int first;
  int count;

  /// Calls `body(c)` for each channel, counted from `first`.
  template <class Body>
  PUMICE_HD void each(const Body& body) const {
    if constexpr (PUMICE_DEVICE_PASS) {
      PUMICE_UNROLL
      for (int c = 0; c < Width; ++c) {
        if (c < count) body(c);
      }
    } else {
      for (int c = 0; c < count; ++c) body(c);
    }
  }

  template <class V>
  PUMICE_HD Values<V> filled(V value) const {
    Values<V> values;
    each([&](int c) { values.at[c] = value; });
    return values;
  }

  /// Calls `body(c, row[first + c])` for each channel.
  template <class T, class Body>
  PUMICE_HD void read(const T* row, const Body& body) const {
    if constexpr (moves_vectors) {
      if (is_whole_vector(row)) {
        const auto vector = *reinterpret_cast<const Vector<T>*>(row + first);
        return each([&](int c) { body(c, vector.at[c]); });
      }
    }
    each([&](int c) { body(c, row[first + c]); });
  }

  /// `at[c]` is `row[first + c]`. Where work-items move vectors, nothing waits for the values until
  /// they are used, and those past `count` are zero.
  template <class T>
  PUMICE_HD auto load(const T* row) const {
    if constexpr (moves_vectors) {
      if (is_whole_vector(row)) return *reinterpret_cast<const InWords<T>*>(row + first);
      Vector<T> vector{};
      each([&](int c) { vector.at[c] = row[first + c]; });
      return bit_cast<InWords<T>>(vector);
    } else {
      return InPlace<T>{row + first};
    }
  }

  /// Sets `row[first + c]` to `value(c)` for each channel. `streams` keeps a GPU's cache for other
  /// data, where too much is written to be read back from there.
  template <bool streams = false, class T, class Value>
  PUMICE_HD void write(T* row, const Value& value) const {
    if constexpr (moves_vectors) {
      if (is_whole_vector(row)) {
        Vector<T> vector;
        each([&](int c) { vector.at[c] = static_cast<T>(value(c)); });
        if constexpr (streams) {
          PUMICE_TARGET::store_streaming(reinterpret_cast<Vector<T>*>(row + first), vector);
        } else {
          *reinterpret_cast<Vector<T>*>(row + first) = vector;
        }
        return;
      }
    }
    each([&](int c) { row[first + c] = static_cast<T>(value(c)); });
  }

 private:
  /// A CPU's compiler makes its own vectors, along a loop or across items, which ours would
  /// prevent.
  static constexpr bool moves_vectors = PUMICE_DEVICE_PASS && OnGpu;

  template <class T>
  struct InPlace {
    const T* at;
  };

  template <class T>
  struct alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Vector {
    T at[Width];
  };

  /// A vector as it was loaded. One of 16-bit values would be split up, and so waited for, at once.
  template <class T>
  struct alignas(Vector<T>) InWords {
    struct {
      std::conditional_t<sizeof(T) == 2, std::uint32_t, T>
          words[sizeof(T) == 2 ? Width / 2 : Width];

      PUMICE_HD T operator[](int c) const {
        if constexpr (sizeof(T) == 2) {
          return bit_cast<T>(static_cast<std::uint16_t>(words[c / 2] >> c % 2 * 16));
        } else {
          return words[c];
        }
      }
    } at;
  };

  template <class T>
  PUMICE_HD bool is_whole_vector(const T* row) const {
    return count == Width && reinterpret_cast<std::uintptr_t>(row) % alignof(Vector<T>) == 0;
  }
};

namespace PUMICE_TARGET {

/// The channels that one work item takes.
template <class T>
inline constexpr int span_width = runs_on_host ? 128 : 16 / sizeof(T);

}  // namespace PUMICE_TARGET

/// Whether `candidate` replaces the largest value so far. The first NaN stays.
template <class Sum>
PUMICE_HD bool beats(Sum candidate, Sum best) {
  return !(candidate <= best) && best == best;
}

}  // namespace pumice::detail
