#pragma once

// The kernels in this folder give each work-item a contiguous chunk and need no barrier. They suit
// CPUs.

#include <algorithm>
#include <cstdint>

#include <pumice/stream.hpp>

#include "core/integer_math.hpp"

namespace pumice::detail {

struct Chunks {
  std::int64_t items;
  std::int64_t size;
  std::int64_t count;

  PUMICE_HD std::int64_t begin(std::int64_t chunk) const { return chunk * size; }
  PUMICE_HD std::int64_t end(std::int64_t chunk) const { return lesser(items, (chunk + 1) * size); }
};

/// Enough chunks to occupy the device. For exact work only: the split depends on the device.
inline Chunks split_into_chunks(const Stream& stream, std::int64_t items) {
  const int cores =
      stream.device().is_host() ? num_threads() : device_info(stream.device()).compute_units;
  const std::int64_t size = std::max<std::int64_t>(ceil_div(items, cores), 8192);
  return {items, size, ceil_div(items, size)};
}

}  // namespace pumice::detail
