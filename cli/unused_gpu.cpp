#include "unused_gpu.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <fstream>

#include <pumice/device.hpp>

namespace pumice::cli {
namespace {

namespace fs = std::filesystem;

std::string first_word_of(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

/// Sees a GPU even if it has no driver.
bool has_pci_gpu(std::string_view vendor) {
  constexpr std::string_view display_controller = "0x03";
  std::error_code error;
  for (fs::directory_iterator entry("/sys/bus/pci/devices", error);
       entry != fs::directory_iterator(); entry.increment(error)) {
    if (first_word_of(entry->path() / "vendor") == vendor &&
        first_word_of(entry->path() / "class").starts_with(display_controller)) {
      return true;
    }
  }
  return false;
}

/// Whether NVIDIA's driver is installed, and does not say that there is no GPU. This sees one that
/// is not on the PCI bus, as under WSL.
bool has_nvidia_driver_in_use() {
  constexpr int stub_library = 34;
  constexpr int no_device = 100;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (driver == nullptr) return false;
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const int status = start == nullptr ? 0 : start(0);
  return status != stub_library && status != no_device;
}

}  // namespace

std::vector<std::string> unused_gpu_warnings() {
  std::vector<std::string> warnings;
  for (const BackendInfo& backend : backends()) {
    const auto warn = [&](const std::string& make) {
      warnings.push_back("running on the CPU, since the " + make + " GPU cannot be used: " +
                         (backend.problem.empty()
                              ? "the runtime does not list it; install its driver"
                              : backend.problem) +
                         " (--device cpu hides this warning)");
    };
    if (backend.name == "cuda" && (has_pci_gpu("0x10de") || has_nvidia_driver_in_use())) {
      warn("NVIDIA");
    }
    if (backend.name == "sycl" && has_pci_gpu("0x8086")) warn("Intel");
  }
  return warnings;
}

}  // namespace pumice::cli
