#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include <pumice/error.hpp>
#include <pumice/io.hpp>
#include <pumice/memory.hpp>
#include <pumice/sparse/voxelize.hpp>

#include "compute.hpp"
#include "file_options.hpp"
#include "files.hpp"

namespace pumice::cli {
namespace {

/// Returns noise from -0.5 to 0.5. The standard distributions would differ between libraries.
float next_noise(std::minstd_rand& random) {
  return static_cast<float>(random()) * 0x1p-31F - 0.5F;
}

/// Simulates one turn of a 64-beam scanner above flat ground, inside a wavy wall.
Tensor generated_scan() {
  constexpr int beams = 64;
  constexpr int steps = 1900;
  constexpr double height = 1.7;
  std::minstd_rand random;
  std::vector<double> xyz;
  for (int beam = 0; beam < beams; ++beam) {
    const double slope = 0.035 - 0.0078 * beam;
    for (int step = 0; step < steps; ++step) {
      const double angle = 2 * std::numbers::pi * step / steps;
      const double wall = 26 + 14 * std::sin(2 * angle) + 4 * std::sin(17 * angle);
      const double range =
          (slope < 0 ? std::min(wall, -height / slope) : wall) + 0.1 * next_noise(random);
      xyz.insert(xyz.end(), {range * std::cos(angle), range * std::sin(angle), range * slope});
    }
  }
  return Tensor::from_vector(xyz, {beams * steps, 3});
}

Tensor random_features(std::int64_t rows, std::int64_t channels, Device device) {
  std::minstd_rand random;
  std::vector<float> values(rows * channels);
  for (float& value : values) value = next_noise(random);
  return Tensor::from_vector(values, {rows, channels}, device);
}

std::int64_t peak_host_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

struct Inputs {
  std::string model;
  std::string cloud;
};

Inputs sort_files(const std::vector<std::string>& files) {
  if (files.size() > 2) {
    throw Error(ErrorKind::value, "bench takes a model and a cloud at most, but got " +
                                      std::to_string(files.size()) + " files");
  }
  if (files.empty()) return {};
  if (files.size() == 1)
    return is_model_file(files[0]) ? Inputs{files[0], ""} : Inputs{"", files[0]};
  return is_model_file(files[1]) ? Inputs{files[1], files[0]} : Inputs{files[0], files[1]};
}

void add_times(std::vector<double> seconds, Report& report) {
  std::ranges::sort(seconds);
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  report.add("runs", std::ssize(seconds));
  report.member("median_ms", median * 1e3);
  report.member("min_ms", seconds.front() * 1e3);
  report.member("max_ms", seconds.back() * 1e3);
  report.row("wall time", milliseconds(median) + " (median; " + milliseconds(seconds.front()) +
                              " to " + milliseconds(seconds.back()) + "), maps rebuilt");
}

void add_memory(const char* place, std::int64_t bytes, Report& report) {
  report.member(std::string("peak_") + place + "_bytes", bytes);
  report.row(std::string("peak ") + place + " memory", bytes_text(bytes));
}

}  // namespace

void bench(const Arguments& arguments) {
  Report report;
  const Compute compute = choose_compute(arguments, report);
  const Inputs inputs = sort_files(arguments.files);
  const Tensor positions =
      inputs.cloud.empty()
          ? generated_scan()
          : detail::positions_in_metres(read_cloud(inputs.cloud, read_options(arguments)),
                                        arguments.units);
  const Model model = inputs.model.empty() ? Model::minkunet() : Model::load(inputs.model);
  if (model.voxel_size() == 0) {
    throw Error(
        ErrorKind::value,
        "the model takes only voxelized input; export it with a voxel size and its features "
        "to time it on a cloud");
  }
  const Runner runner(model, compute.device, compute.precision);

  const std::int64_t points = positions.shape(0);
  const Tensor indices = sparse::voxelize(positions, empty({points, 0}), model.voxel_size())
                             .coordinates.indices()
                             .to(compute.device);
  const Tensor features =
      random_features(indices.shape(0), std::ssize(model.input_channels()), compute.device);

  std::vector<double> seconds;
  for (int run = -arguments.warmups; run < arguments.runs; ++run) {
    synchronize(compute.device);
    Stopwatch stopwatch;
    // New coordinates have no cached lookup table or kernel maps, just like a new frame.
    runner.run(sparse::Coordinates(indices), features);
    synchronize(compute.device);
    if (run >= 0) seconds.push_back(stopwatch.lap());
  }

  describe(compute, report);
  report.add("model", inputs.model.empty() ? "MinkUNet" : inputs.model);
  report.add("cloud", inputs.cloud.empty() ? "a generated scan" : inputs.cloud);
  report.add("points", points);
  report.add("voxels", indices.shape(0));
  add_times(seconds, report);
  add_memory("host", peak_host_bytes(), report);
  if (!compute.device.is_host()) {
    add_memory("device", memory_stats(compute.device).peak_in_use, report);
  }
  report.print(arguments.json);
}

}  // namespace pumice::cli
