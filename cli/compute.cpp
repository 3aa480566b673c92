#include "compute.hpp"

#include "unused_gpu.hpp"

namespace pumice::cli {

void apply_threads(const Arguments& arguments) {
  if (arguments.threads > 0) set_num_threads(arguments.threads);
}

Compute choose_compute(const Arguments& arguments, Report& report) {
  apply_threads(arguments);
  const Precision precision = detail::parse_precision(arguments.dtype);
  const Device device = arguments.device.empty() ? best_device() : Device(arguments.device);
  if (arguments.device.empty() && device.is_host()) report.warn(unused_gpu_warnings());
  return {device_info(device).device, precision};
}

void describe(const Compute& compute, Report& report) {
  const std::string& description = device_info(compute.device).description;
  report.member("device", compute.device.name());
  report.member("device_description", description);
  report.row("device", compute.device.name() + " (" + description + ")");
  report.add("dtype", std::string(detail::precision_name(compute.precision)));
  report.member("threads", num_threads());
  if (compute.device.is_host()) report.row("threads", std::to_string(num_threads()));
}

void warn_if_untrained(const Model& model, Report& report) {
  report.member("trained", model.is_trained());
  if (model.is_trained()) return;
  report.warn("this model is untrained: its weights are random, so its predictions mean nothing");
}

}  // namespace pumice::cli
