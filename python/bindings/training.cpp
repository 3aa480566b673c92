// pumice._core.training: what `pumice train` needs beyond the rest.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <pumice/io/labelled_points.hpp>
#include <pumice/io/labelling.hpp>
#include <pumice/survey.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

void bind(nb::module_& module) {
  nb::class_<detail::LabelledFile>(module, "LabelledFile")
      .def_ro("is_asprs", &detail::LabelledFile::is_asprs)
      .def_ro("warnings", &detail::LabelledFile::warnings);
  module.def("read_labelled_points", detail::read_labelled_points, ReleaseGil());
  module.def("asprs_name", detail::asprs_name);
  module.def("class_codes", [](const Model& model) { return detail::class_codes(model); });
}

const Submodule submodule("training", bind);

}  // namespace
}  // namespace pumice::python
