#include "support/devices.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace pumice::testing {
namespace {

std::vector<Device> find_test_devices() {
  std::vector<Device> devices;
  if (const char* chosen = std::getenv("PUMICE_TEST_DEVICES")) {
    std::istringstream names(chosen);
    for (std::string name; std::getline(names, name, ',');) {
      devices.push_back(device_info(name).device);
    }
    return devices;
  }
  for (const BackendInfo& backend : backends()) {
    for (const DeviceInfo& info : backend.devices) devices.push_back(info.device);
  }
  return devices;
}

}  // namespace

const std::vector<Device>& test_devices() {
  static const std::vector<Device> devices = find_test_devices();
  return devices;
}

std::string device_label(const ::testing::TestParamInfo<Device>& info) {
  std::string label = info.param.name();
  std::erase(label, ':');
  return label;
}

::testing::AssertionResult fails_with(const std::string& fragment,
                                      const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (message.find(fragment) != std::string::npos) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "'" << message << "' lacks '" << fragment << "'";
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace pumice::testing
