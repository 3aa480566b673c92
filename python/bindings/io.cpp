// pumice._core.io: what pumice.PointCloud and the file functions are made of.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <pumice/io.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

namespace fs = std::filesystem;

void bind(nb::module_& module) {
  module.def("read_npy", read_npy, ReleaseGil())
      .def("write_npy", nb::overload_cast<const fs::path&, const Tensor&>(write_npy), ReleaseGil());
}

const Submodule submodule("io", bind);

}  // namespace
}  // namespace pumice::python
