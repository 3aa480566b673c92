#include <pumice/device.hpp>

#include "commands.hpp"
#include "report.hpp"

namespace pumice::cli {

void devices(const Arguments& arguments) {
  const Device best = best_device();
  Report report;
  std::vector<Json> listed;
  Json problems = Json::object();
  for (const BackendInfo& backend : backends()) {
    for (const DeviceInfo& info : backend.devices) {
      listed.push_back(Json::object({{"name", info.device.name()},
                                     {"description", info.description},
                                     {"memory_bytes", info.memory_bytes},
                                     {"compute_units", info.compute_units},
                                     {"is_gpu", info.is_gpu},
                                     {"has_float64", info.has_float64}}));
      report.row(info.device.name(), info.description + ", " + std::to_string(info.compute_units) +
                                         " compute units, " + bytes_text(info.memory_bytes) +
                                         (info.has_float64 ? "" : ", no float64") +
                                         (info.device == best ? " (default)" : ""));
    }
    if (backend.problem.empty()) continue;
    problems[backend.name] = backend.problem;
    report.row(backend.name,
               (backend.devices.empty() ? "unavailable: " : "skipped: ") + backend.problem);
  }
  report.member("devices", listed);
  report.member("default", best.name());
  report.member("problems", problems);
  report.print(arguments.json);
}

}  // namespace pumice::cli
