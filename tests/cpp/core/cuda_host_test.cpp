// The CUDA plug-in's decisions that need no GPU.

#include "backends/cuda/architectures.hpp"
#include "backends/cuda/toolkit_library.hpp"
#include "support/devices.hpp"

namespace pumice::testing {
namespace {

using detail::has_code_for;
using detail::ToolkitLibrary;

TEST(CudaArchitectures, MachineCodeServesItsFamilyAndPtxAllLaterGpus) {
  EXPECT_TRUE(has_code_for("80-real", 89));
  EXPECT_FALSE(has_code_for("80-real", 90));
  EXPECT_FALSE(has_code_for("86-real", 80));
  EXPECT_TRUE(has_code_for("80 90a-real", 120));
  EXPECT_FALSE(has_code_for("80 90a-real", 75));
  EXPECT_TRUE(has_code_for("75-virtual", 90));
  EXPECT_TRUE(has_code_for("90a", 90));
  EXPECT_FALSE(has_code_for("100a", 103));
  EXPECT_TRUE(has_code_for("native", 75));
}

TEST(ToolkitLibraries, TakesTheFirstThatLoads) {
  const ToolkitLibrary library({"libabsent.so.13", "libresolv.so.2"});
  EXPECT_TRUE(fails_with("libresolv.so.2 lacks nothing", [&] { library.find<void()>("nothing"); }));
}

TEST(ToolkitLibraries, PrefersOneThatTheProcessHas) {
  const ToolkitLibrary library({"libanl.so.1", "libm.so.6"});
  EXPECT_EQ(library.find<double(double)>("cbrt")(8), 2);
}

TEST(ToolkitLibraries, NamesEachThatIsMissing) {
  for (const char* file : {"libabsent.so.13", "libabsent.so.12"}) {
    EXPECT_TRUE(fails_with(file, [] { ToolkitLibrary({"libabsent.so.13", "libabsent.so.12"}); }));
  }
}

}  // namespace
}  // namespace pumice::testing
