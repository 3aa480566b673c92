#include "backends/cpu/linalg/eigh3_lanes.hpp"

#include <algorithm>

#include <pumice/kernel/launch_cpu.hpp>

#include "backends/cpu/vector_loops.hpp"
#include "kernels/algebra/eigh3.hpp"

namespace pumice::detail::cpu_target {
namespace {

/// Several vectors, so that the work on some fills the waits for another's roots and quotients.
constexpr int lanes = 64;

template <class T>
void solve_blocks(Eigh3 step, std::int64_t begin, std::int64_t end) {
  using Jacobi = Jacobi3<T, lanes>;
  alignas(line_bytes) T state[Jacobi::state_size * lanes];
  for (std::int64_t first = begin * lanes; first < end * lanes; first += lanes) {
    const auto count = static_cast<int>(std::min<std::int64_t>(lanes, step.count - first));
    for (int i = 0; i < count; ++i) Jacobi(state + i).load(step, first + i);
    for (int i = 0; i < count; ++i) Jacobi(state + i).start();
    int converged = 0;
    for (int sweep = 0; sweep < Jacobi::most_sweeps && converged < count; ++sweep) {
      for (int i = 0; i < count; ++i) Jacobi(state + i).rotate(0, 1);
      for (int i = 0; i < count; ++i) Jacobi(state + i).rotate(0, 2);
      for (int i = 0; i < count; ++i) Jacobi(state + i).rotate(1, 2);
      converged = 0;
      for (int i = 0; i < count; ++i) converged += Jacobi(state + i).has_converged();
    }
    for (int i = 0; i < count; ++i) Jacobi(state + i).finish();
    for (int i = 0; i < count; ++i) Jacobi(state + i).store(step, first + i);
  }
}

}  // namespace

template <class T>
void run_in_lanes(const Eigh3& step) {
  constexpr std::int64_t blocks_per_range = 8;
  const auto solve = vectorised<solve_blocks<T>>();
  for_each_range(ceil_div(step.count, lanes), blocks_per_range,
                 [&](std::int64_t begin, std::int64_t end) { solve(step, begin, end); });
}

template void run_in_lanes<float>(const Eigh3&);
template void run_in_lanes<double>(const Eigh3&);

}  // namespace pumice::detail::cpu_target
