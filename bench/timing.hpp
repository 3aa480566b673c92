#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <random>
#include <vector>

#include <pumice/stream.hpp>
#include <pumice/tensor.hpp>

namespace pumice {

inline Tensor random_tensor(const Shape& shape, DType dtype, Device device) {
  static std::minstd_rand random(1);
  const Tensor tensor = empty(shape);
  std::generate_n(tensor.data<float>(), tensor.size(),
                  [] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  return tensor.astype(dtype).to(device);
}

/// The median over batches of calls, each long enough to hide the wait at its end.
inline double microseconds(Device device, const std::function<void()>& call) {
  const auto batch = [&](int calls) {
    synchronize(device);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    synchronize(device);
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    return took.count() / calls;
  };
  batch(1);
  const int calls = std::clamp(static_cast<int>(4000 / batch(1)), 1, 100);
  std::vector<double> times(5);
  for (double& time : times) time = batch(calls);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace pumice
