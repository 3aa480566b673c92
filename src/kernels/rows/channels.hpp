#pragma once

#include <cstdint>

#include "core/jobs/edges.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

template <class V, int Width>
struct Pack {
  V at[Width];
};

/// Up to `Width` neighbouring channels of a row, which one work item handles. Each back end picks
/// the width that suits it.
template <int Width>
struct Channels {
  template <class V>
  using Values = Pack<V, Width>;

  int first;
  int count;

  /// Calls `body(c)` for each channel, counted from `first`.
  template <class Body>
  PUMICE_HD void each(const Body& body) const {
#if defined(__CUDA_ARCH__) || defined(__SYCL_DEVICE_ONLY__)
#pragma unroll
    for (int c = 0; c < Width; ++c) {
      if (c < count) body(c);
    }
#else
    for (int c = 0; c < count; ++c) body(c);
#endif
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
#if defined(__CUDA_ARCH__)
    if (is_whole_vector(row)) {
      const auto vector = *reinterpret_cast<const Vector<T>*>(row + first);
      return each([&](int c) { body(c, vector.at[c]); });
    }
#endif
    each([&](int c) { body(c, row[first + c]); });
  }

  /// Sets `row[first + c]` to `value(c)` for each channel.
  template <class T, class Value>
  PUMICE_HD void write(T* row, const Value& value) const {
#if defined(__CUDA_ARCH__)
    if (is_whole_vector(row)) {
      Vector<T> vector;
      each([&](int c) { vector.at[c] = static_cast<T>(value(c)); });
      *reinterpret_cast<Vector<T>*>(row + first) = vector;
      return;
    }
#endif
    each([&](int c) { row[first + c] = static_cast<T>(value(c)); });
  }

 private:
  template <class T>
  struct alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Vector {
    T at[Width];
  };

  template <class T>
  PUMICE_HD bool is_whole_vector(const T* row) const {
    return count == Width && reinterpret_cast<std::uintptr_t>(row) % alignof(Vector<T>) == 0;
  }
};

/// Whether `candidate` replaces the largest value so far. The first NaN stays.
template <class Sum>
PUMICE_HD bool beats(Sum candidate, Sum best) {
  return !(candidate <= best) && best == best;
}

}  // namespace pumice::detail
