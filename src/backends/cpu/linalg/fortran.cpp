#include "backends/cpu/linalg/fortran.hpp"

#include <dlfcn.h>

#include "core/fail.hpp"
#include "core/installation.hpp"

namespace pumice::detail::fortran {
namespace {

const Library* load() {
  const auto path = library_folder() / "libpumice_blas.so";
  void* plug_in = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (plug_in == nullptr) {
    fail(ErrorKind::device, "this op needs OpenBLAS on the CPU, which did not load (", dlerror(),
         "); reinstall Pumice");
  }
  void* entry = dlsym(plug_in, "pumice_blas_v1");
  if (entry == nullptr) {
    fail(ErrorKind::device, path.string(), " belongs to another version of Pumice; rebuild it");
  }
  return reinterpret_cast<const Library* (*)()>(entry)();
}

}  // namespace

const Library& library() {
  static const Library* const loaded = load();
  return *loaded;
}

}  // namespace pumice::detail::fortran
