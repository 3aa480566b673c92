#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include <pumice/device.hpp>
#include <pumice/error.hpp>

namespace pumice::testing {

/// The devices in `PUMICE_TEST_DEVICES` (comma-separated; each must exist), or else all there are.
const std::vector<Device>& test_devices();

std::string device_label(const ::testing::TestParamInfo<Device>& info);

class DeviceTest : public ::testing::TestWithParam<Device> {
 protected:
  static Device device() { return GetParam(); }
};

/// Passes if `action` throws an Error whose message contains `fragment`.
::testing::AssertionResult fails_with(const std::string& fragment,
                                      const std::function<void()>& action);

}  // namespace pumice::testing

/// Declares a suite whose `TEST_P` cases run on every test device.
#define PUMICE_DEVICE_SUITE(name)                                                            \
  class name : public ::pumice::testing::DeviceTest {};                                      \
  INSTANTIATE_TEST_SUITE_P(On, name, ::testing::ValuesIn(::pumice::testing::test_devices()), \
                           ::pumice::testing::device_label)
