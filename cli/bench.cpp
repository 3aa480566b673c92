#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <random>

#include <pumice/error.hpp>
#include <pumice/io.hpp>
#include <pumice/live.hpp>
#include <pumice/memory.hpp>
#include <pumice/views.hpp>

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
  return Tensor::from_vector(xyz, {beams * steps, 3}).astype(DType::float32);
}

/// The positions, and random values from 0 to 1 for each field that the model reads.
Tensor with_random_fields(const Tensor& positions, const Model& model) {
  const std::int64_t points = positions.shape(0);
  const auto fields = std::ssize(model.required_fields()) + std::ssize(model.optional_fields());
  std::minstd_rand random;
  std::vector<float> values(points * fields);
  for (float& value : values) value = next_noise(random) + 0.5F;
  Tensor rows = empty({points, 3 + fields}, positions.dtype());
  slice(rows, 1, 0, 3).assign(positions);
  slice(rows, 1, 3, 3 + fields).assign(Tensor::from_vector(values, {points, fields}));
  return rows;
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

/// Times `work`, and adds the result under keys that start with `prefix`.
void add_times(const Arguments& arguments, Device device, const std::string& prefix,
               const char* label, const std::function<void()>& work, Report& report) {
  std::vector<double> seconds;
  for (int run = -arguments.warmups; run < arguments.runs; ++run) {
    synchronize(device);
    Stopwatch stopwatch;
    work();
    synchronize(device);
    if (run >= 0) seconds.push_back(stopwatch.lap());
  }
  std::ranges::sort(seconds);
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  report.member(prefix + "median_ms", median * 1e3);
  // By nearest rank, so it is the greatest of 99 runs or fewer.
  const double percentile_99 = seconds[(seconds.size() * 99 + 99) / 100 - 1];
  report.member(prefix + "p99_ms", percentile_99 * 1e3);
  report.member(prefix + "min_ms", seconds.front() * 1e3);
  report.member(prefix + "max_ms", seconds.back() * 1e3);
  report.row(label, milliseconds(median) + " (median; " + milliseconds(seconds.front()) + " to " +
                        milliseconds(seconds.back()) + "; 99th percentile " +
                        milliseconds(percentile_99) + "), maps rebuilt");
}

/// Times a `LiveRunner`, from the points' bytes on the host to its answer there.
void add_live_times(const Arguments& arguments, const Model& model, const Compute& compute,
                    const Tensor& points, Report& report) {
  const std::int64_t size = itemsize(points.dtype());
  std::vector<FrameField> fields;
  const std::vector<std::string> axes{"x", "y", "z"};
  for (const auto* names : {&axes, &model.required_fields(), &model.optional_fields()}) {
    for (const std::string& name : *names) {
      fields.push_back({name, std::ssize(fields) * size, points.dtype()});
    }
  }
  const Frame frame{{static_cast<const std::byte*>(points.data()),
                     static_cast<std::size_t>(points.size() * size)},
                    fields,
                    points.shape(1) * size,
                    points.shape(0)};
  constexpr std::size_t most_boxes = 1000;
  std::vector<std::int32_t> classes(model.output_channels() > 0 ? frame.width : 0);
  std::vector<Box> boxes(model.detects() ? most_boxes : 0);

  const LiveRunner runner(model, std::max<std::int64_t>(frame.width, 1),
                          {compute.device, compute.precision});
  const auto run = [&] { runner.run(frame, {.classes = classes, .boxes = boxes}); };
  add_times(arguments, compute.device, "live_", "live frames", run, report);
  const MemoryStats memory = runner.memory_stats();
  report.member("live_reserved_bytes", memory.reserved);
  report.member("live_peak_bytes", memory.peak_in_use);
  report.row("live memory",
             bytes_text(memory.peak_in_use) + " used, of " + bytes_text(memory.reserved));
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

  const Tensor points = with_random_fields(positions, model);
  const ModelInput voxels = runner.voxelize(points);

  describe(compute, report);
  report.add("model", inputs.model.empty() ? "MinkUNet" : inputs.model);
  report.add("cloud", inputs.cloud.empty() ? "a generated scan" : inputs.cloud);
  report.add("points", points.shape(0));
  report.add("voxels", voxels.coordinates.rows());
  report.add("runs", arguments.runs);
  const auto from_points = [&] {
    runner.run(points, {.classes_only = !model.class_names().empty()});
  };
  const auto from_voxels = [&] {
    // New coordinates have no cached lookup table or kernel maps, just like a new frame.
    runner.run(sparse::Coordinates(voxels.coordinates.indices(), voxels.coordinates.extent()),
               voxels.features);
  };
  add_times(arguments, compute.device, "from_points_", "from points", from_points, report);
  add_times(arguments, compute.device, "", "from voxels", from_voxels, report);
  add_memory("host", peak_host_bytes(), report);
  if (!compute.device.is_host()) {
    add_memory("device", memory_stats(compute.device).peak_in_use, report);
  }
  if (arguments.live) add_live_times(arguments, model, compute, points, report);
  report.print(arguments.json);
}

}  // namespace pumice::cli
