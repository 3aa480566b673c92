#pragma once

// Helpers for the commands that run a model.

#include <chrono>

#include <pumice/model.hpp>

#include "commands.hpp"
#include "report.hpp"

namespace pumice::cli {

struct Compute {
  Device device;
  Precision precision = Precision::float32;
};

void apply_threads(const Arguments& arguments);

/// Applies `--threads`, and checks `--device` and `--dtype` before any long work. Warns if
/// the default is the CPU although there is a GPU.
Compute choose_compute(const Arguments& arguments, Report& report);

void describe(const Compute& compute, Report& report);

void warn_if_untrained(const Model& model, Report& report);

class Stopwatch {
 public:
  /// The seconds since the last lap, or since the start.
  double lap() {
    const Clock::time_point earlier = std::exchange(last_, Clock::now());
    return std::chrono::duration<double>(last_ - earlier).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

}  // namespace pumice::cli
