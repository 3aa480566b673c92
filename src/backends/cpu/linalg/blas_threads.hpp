#pragma once

#include <omp.h>

#include <cstdint>

#include <pumice/device.hpp>
#include <pumice/kernel/launch_cpu.hpp>

#include "backends/cpu/linalg/fortran.hpp"

namespace pumice::detail {

/// OpenBLAS's OpenMP build uses the calling thread's OpenMP thread count. This sets it for a scope.
class BlasThreads {
 public:
  explicit BlasThreads(int count) : previous_(omp_get_max_threads()), differs_(count != previous_) {
    if (differs_) omp_set_num_threads(count);
  }
  ~BlasThreads() {
    if (differs_) omp_set_num_threads(previous_);
  }
  BlasThreads(const BlasThreads&) = delete;
  BlasThreads& operator=(const BlasThreads&) = delete;

 private:
  int previous_;
  bool differs_;
};

/// Calls `body(begin, end)` on ranges of a batch whose matrices each take `operations`. Small
/// matrices are shared out between threads; large ones leave the threads to OpenBLAS.
template <class Body>
void for_blas_batch(std::int64_t batch, double operations, const Body& body) {
  constexpr double worth_threads = 1 << 23;
  fortran::library();  // Here, where a failure to load it can still be thrown.
  if (batch == 1 || operations >= worth_threads) {
    const BlasThreads threads(num_threads());
    body(std::int64_t{0}, batch);
    return;
  }
  const auto grain = static_cast<std::int64_t>(8 * operations_per_range / (operations + 1)) + 1;
  for_each_range(batch, grain, [&](std::int64_t begin, std::int64_t end) {
    const BlasThreads threads(1);
    body(begin, end);
  });
}

}  // namespace pumice::detail
