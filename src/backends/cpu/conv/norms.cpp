#include "backends/cpu/conv/norms.hpp"

#include <cstring>

#include "backends/cpu/vector_loops.hpp"
#include "kernels/launch.hpp"
#include "kernels/rows/job.hpp"

namespace pumice::detail::cpu_target {
namespace {

/// Its loops have a fixed length, and store nothing before they end, so they become straight vector
/// code with no test for overlap.
template <int Width>
struct WholeSpan : Channels<Width> {
  template <class T, class Value>
  void write(T* row, const Value& value) const {
    T values[Width];
#pragma GCC unroll 1
    for (int c = 0; c < Width; ++c) values[c] = static_cast<T>(value(c));
    std::memcpy(row + this->first, values, sizeof values);
  }
};

template <class Functor>
void apply_to_rows(const Functor* given, int channels, std::int64_t begin, std::int64_t end) {
  const Functor functor = *given;
  for (std::int64_t row = begin; row < end; ++row) {
    int first = 0;
    for (; first + 32 <= channels; first += 32) functor(row, WholeSpan<32>{{first, 32}});
    if (first < channels) functor(row, WholeSpan<16>{{first, 16}});
  }
}

template <class Functor>
bool run_vectorised(const RowJob& job) {
  const auto* functor = std::get_if<Functor>(&job.functor);
  if (functor == nullptr || job.channels % 16 != 0) return false;
  const std::int64_t grain = ceil_div(operations_per_range, job.cost * job.channels);
  for_each_range(job.rows, grain, [&](std::int64_t begin, std::int64_t end) {
    vectorised<apply_to_rows<Functor>>()(functor, job.channels, begin, end);
  });
  return true;
}

template <class T>
bool run_norm(const RowJob& job) {
  return run_vectorised<ApplyNorm<T>>(job) || run_vectorised<ApplyNormGradient<T>>(job);
}

}  // namespace

void run_rows(const Stream& stream, const RowJob& job) {
  if (!run_norm<float>(job) && !run_norm<BFloat16>(job)) run(stream, job);
}

}  // namespace pumice::detail::cpu_target
