#pragma once

// A result too large for the cache is written past it, which saves reading its memory first.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include <hwy/cache_control.h>

#include <pumice/device.hpp>

#include "backends/cpu/vector_loops.hpp"

namespace pumice::detail::cpu_target {

/// Systems misreport their caches, so this assumes 4 MB for each core, and 12 MB at least. On Arm,
/// Highway's streaming store is a plain one, so it would gain nothing.
inline bool is_worth_streaming(std::int64_t result_bytes) {
  return !HWY_ARCH_ARM && result_bytes >= 12 << 20 &&
         result_bytes >= std::int64_t{num_threads()} << 22;
}

inline std::int64_t bytes_to_next_line(const void* address) {
  return static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(address) % line_bytes);
}

inline void prefetch_bytes(const char* first, std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes; at += line_bytes) __builtin_prefetch(first + at);
}

/// Other threads see what it wrote once it is destroyed.
class StreamingWriter {
 public:
  StreamingWriter() = default;
  StreamingWriter(const StreamingWriter&) = delete;
  StreamingWriter& operator=(const StreamingWriter&) = delete;
  ~StreamingWriter() { hwy::FlushStream(); }

  /// `source(at)` gives the address of the bytes for `target + at`, to the end of their line.
  template <class Source>
  void write(char* target, std::int64_t bytes, const Source& source) const {
    const std::int64_t begin = std::min(bytes, bytes_to_next_line(target));
    const std::int64_t end = bytes - (bytes - begin) % line_bytes;
    if (begin > 0) std::memcpy(target, source(0), begin);
    visit_simd([&]<class S>() { S::stream_lines(target, begin, end, source); });
    if (end < bytes) std::memcpy(target + end, source(end), bytes - end);
  }

  void copy(void* target, const void* source, std::int64_t bytes) const {
    write(static_cast<char*>(target), bytes,
          [source](std::int64_t at) { return static_cast<const char*>(source) + at; });
  }
};

}  // namespace pumice::detail::cpu_target
