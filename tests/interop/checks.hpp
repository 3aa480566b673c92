#pragma once

// Pumice's part in a caller's work, for programs that order it with events of their own.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <thread>
#include <vector>

#include <pumice/kernel.hpp>
#include <pumice/pumice.hpp>

namespace pumice::testing {

inline void require(bool holds, const char* claim) {
  if (!holds) throw std::runtime_error(std::string("it is not true that ") + claim);
}

/// Holds a device's work back. If a call waits for that work, the gate gives way and remembers it.
struct Gate {
  void pass() {
    const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (!is_open && std::chrono::steady_clock::now() < limit)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    has_passed = true;
  }

  std::atomic<bool> is_open = false;
  std::atomic<bool> has_passed = false;
};

struct AddIndex {
  int calls = 0;

  PUMICE_HD void operator()(kernel::LinearIndex index, float value, float& out) {
    out = value + static_cast<float>(100 * index.value * ++calls);
  }
};

/// The caller writes 1, 2, 3, 4 to `features`, and reads `results`.
class Work {
 public:
  explicit Work(Device device)
      : features(zeros({2, 2}, DType::float32, device)),
        results(zeros({2, 2, 4}, DType::float32, device)),
        columns_(zeros({2, 2, 4}, DType::float32, device)),
        list_{Tensor::from_vector<int>({0, 1}, {2}, device),
              Tensor::from_vector<int>({1, 0}, {2}, device),
              Tensor::from_vector<std::int64_t>({0, 1, 2}, {3}, device)} {
    synchronize(device);
  }

  Event start(const Stream& stream, const Event& written) const {
    const Event after[] = {written};
    const Event gathered =
        fill_column(select(columns_, 0, 0), features, list_, 2, 0, 2, {}, stream, after);
    const Event scattered =
        fill_column_transpose(select(columns_, 0, 1), features, list_, 2, 0, 2, {}, stream, after);
    const StreamScope scope(stream);
    using Operands = kernel::Indexer<const float, float>;
    return kernel::parallel_for<AddIndex>(Operands(transpose(columns_), transpose(results)),
                                          {gathered, scattered});
  }

  static void check(const std::vector<float>& values) {
    const float columns[2][4] = {{0, 0, 1, 2}, {3, 4, 0, 0}};
    for (int i = 0; i < 16; ++i) {
      const int transposed_index = i % 4 * 4 + i / 4 % 2 * 2 + i / 8;
      require(values[i] == columns[i / 4 % 2][i % 4] + static_cast<float>(100 * transposed_index),
              "the results are right");
    }
  }

  Tensor features;
  Tensor results;

 private:
  Tensor columns_;
  sparse::Neighbors list_;
};

template <class Check>
int report(int argc, char** argv, const Check& check) try {
  require(argc == 2, "the one argument is a device");
  check(Device(argv[1]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace pumice::testing
