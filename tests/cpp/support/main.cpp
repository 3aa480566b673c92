#include <iostream>

#include "support/devices.hpp"

int main(int argc, char** argv) try {
  std::cout << "Testing on:";
  for (const pumice::Device device : pumice::testing::test_devices()) std::cout << ' ' << device;
  std::cout << '\n';

  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  if (!GTEST_FLAG_GET(list_tests) && testing::UnitTest::GetInstance()->test_to_run_count() == 0) {
    std::cerr << "No test case ran.\n";
    return 1;
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
