#pragma once

#include <dlfcn.h>

#include <string>

#include "core/fail.hpp"

namespace pumice::detail {

/// A process has one TBB, and with an old one Intel's CPU device fails to load without a word.
/// Returns that explanation, or nothing if the process has no such TBB.
inline std::string explain_old_tbb() {
  constexpr int tbb_2022 = 12140;
  void* library = dlopen("libtbb.so.12", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return {};
  void* version = dlsym(library, "TBB_runtime_interface_version");
  Dl_info where{};
  const bool is_old = version != nullptr && reinterpret_cast<int (*)()>(version)() < tbb_2022 &&
                      dladdr(version, &where) != 0;
  std::string explanation =
      !is_old ? ""
              : join_text("this process has loaded ", where.dli_fname,
                          ", a TBB that is too old for SYCL's CPU device; list Pumice's devices "
                          "before loading the library that brings it, as with pumice.devices() "
                          "before `import open3d`");
  dlclose(library);
  return explanation;
}

}  // namespace pumice::detail
