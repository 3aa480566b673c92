#include "memory_limit.hpp"

#include <fstream>
#include <string>

#include <pumice/error.hpp>
#include <pumice/memory.hpp>

#include "report.hpp"

namespace pumice::cli {
namespace {

std::int64_t status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoll(line.substr(key.size())) * 1024;
  }
  throw Error(ErrorKind::file, "--max-memory needs /proc/self/status, which cannot be read");
}

/// Runs a tiny cloud, so that the memory for threads, kernels and packed weights can be measured.
void warm_up(const Runner& runner) {
  constexpr std::int64_t side = 32;
  const std::int64_t columns = 3 + std::ssize(runner.model().required_fields());
  std::vector<double> values(side * side * columns);
  for (std::int64_t x = 0; x < side; ++x) {
    for (std::int64_t y = 0; y < side; ++y) {
      values[(x * side + y) * columns] = static_cast<double>(x) * runner.model().voxel_size();
      values[(x * side + y) * columns + 1] = static_cast<double>(y) * runner.model().voxel_size();
    }
  }
  try {
    runner.run(Tensor::from_vector(values, {side * side, columns}));
  } catch (const Error& error) {
    // If the model cannot take points, the real run will give a clearer error.
    if (error.kind() != ErrorKind::value) throw;
  }
  release_cached_memory(runner.device());
  release_cached_memory(Device());
}

}  // namespace

std::int64_t memory_left(std::int64_t limit, const Runner& runner) {
  // Memory use is rounded up to this step, so that repeated runs choose the same tiles.
  constexpr std::int64_t step = 16 << 20;
  warm_up(runner);
  const std::int64_t held = (status_bytes("VmRSS:") / step + 1) * step;
  if (const std::int64_t needed = std::max(held, status_bytes("VmHWM:")); needed > limit) {
    throw Error(
        ErrorKind::out_of_memory,
        "the memory limit is too small for one tile: the program and the model alone take " +
            bytes_text(needed) +
            "; raise --max-memory, or give --device cpu, which loads no other back end");
  }
  return limit - held;
}

}  // namespace pumice::cli
