#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <initializer_list>
#include <string>

#include "core/fail.hpp"

namespace pumice::detail {

/// One of the CUDA toolkit's libraries, opened when an op first needs it and never closed. They are
/// large, and running a network needs none of them.
class ToolkitLibrary {
 public:
  /// Opens any one of `files`. One that the process already has, as PyTorch's, comes first.
  explicit ToolkitLibrary(std::initializer_list<const char*> files) {
    for (const char* file : files) {
      if (open(file, RTLD_NOLOAD)) return;
    }
    std::string reasons;
    // In a wheel, the plug-in's search path has the folders of NVIDIA's packages.
    for (const char* file : files) {
      if (open(file)) return;
      reasons += join_text(reasons.empty() ? "" : "; ", dlerror());
    }
    const char* home = std::getenv("CUDA_HOME");
    for (const char* file : files) {
      if (open(join_text(home != nullptr ? home : "/usr/local/cuda", "/lib64/", file))) return;
    }
    fail(ErrorKind::device, "this op needs a CUDA library that did not load (", reasons,
         "); install Pumice's 'cuda' extra with pip, or set CUDA_HOME to a CUDA toolkit");
  }

  template <class Function>
  Function* find(const char* symbol) const {
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) fail(ErrorKind::device, file_, " lacks ", symbol, "; update it");
    return reinterpret_cast<Function*>(address);
  }

 private:
  bool open(const std::string& file, int flags = 0) {
    file_ = file;
    handle_ = dlopen(file.c_str(), RTLD_NOW | flags);
    return handle_ != nullptr;
  }

  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace pumice::detail

/// Declares a member that points to `symbol` in the enclosing struct's `library`.
#define PUMICE_TOOLKIT_FUNCTION(member, symbol) \
  decltype(symbol)* member = library.find<decltype(symbol)>(#symbol)
