#include "core/jobs/copy.hpp"

#include <cstring>

#include <pumice/kernel/launch_walk.hpp>

#include "backends/cpu/tensor/tiles.hpp"
#include "backends/cpu/tensor/vector_math.hpp"
#include "backends/cpu/vector_loops.hpp"
#include "core/elements.hpp"
#include "core/integer_math.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cpu_target {
namespace {

template <class W>
void copy_words(char* const* data, std::int64_t count, const void* /*context*/) {
  std::memcpy(data[0], data[1], count * sizeof(W));
}

template <class To, class From>
void cast_elements(char* const* data, std::int64_t count, const void* /*context*/) {
  auto* target = reinterpret_cast<Stored<To>*>(data[0]);
  const auto* source = reinterpret_cast<const From*>(data[1]);
  PUMICE_INDEPENDENT
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (is_half<To>) {
      target[i].bits = convert<To>(source[i]).bits;
    } else {
      target[i] = convert<To>(source[i]);
    }
  }
}

}  // namespace

DenseLoop cast_loop(DType to, DType from) {
  if (itemsize(to) == itemsize(from) && (to == from || (is_integer(to) && !is_floating(from)))) {
    return visit_word(itemsize(to), []<class W>() -> DenseLoop { return copy_words<W>; });
  }
  if (const DenseLoop loop = vector_cast_loop(to, from)) return loop;
  return visit_stored(from, [&]<class From>() {
    return visit_dtype(to, []<class To>() -> DenseLoop {
      // Between integers, the target's sign makes no difference.
      constexpr bool as_word = std::is_integral_v<From> && is_integer(dtype_of<To>());
      return vectorised<cast_elements<std::conditional_t<as_word, Word<sizeof(To)>, To>, From>>();
    });
  });
}

void run(const Stream& /*stream*/, const CopyJob& job) {
  const DType to = job.target.dtype();
  const DType from = job.source.dtype();
  run_tiled({.loop = cast_loop(to, from), .cost = itemsize(to) + itemsize(from)}, job.target,
            {SizedInput{{&job.source}, itemsize(from)}});
}

void run(const Stream& /*stream*/, const FillJob& job) {
  const DType dtype = job.target.dtype();
  run_tiled({.loop = cast_loop(dtype, dtype), .cost = itemsize(dtype)}, job.target,
            {SizedInput{{nullptr, job.bits}, itemsize(dtype)}});
}

bool try_gather_rows(const Stream& /*stream*/, const Walk<3>& rows, std::int64_t columns,
                     int bytes) {
  const std::int64_t row_bytes = columns * bytes;
  const auto copy_row = [=](char& target, const char& source, std::int64_t offset) {
    std::memcpy(&target, &source + offset * bytes, row_bytes);
  };
  walk_on_cpu<char, const char, const std::int64_t>(rows, copy_row,
                                                    ceil_div(4 * operations_per_range, row_bytes));
  return true;
}

}  // namespace pumice::detail::cpu_target
