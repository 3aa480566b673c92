// pumice._core.continuous: continuous convolution, on the lists of pumice._core.neighbors.

#include <pumice/sparse/continuous_conv.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

using namespace sparse;

void bind(nb::module_& module) {
  nb::enum_<CoordinateMapping>(module, "CoordinateMapping")
      .value("ball_to_cube_radial", CoordinateMapping::ball_to_cube_radial)
      .value("ball_to_cube_volume_preserving", CoordinateMapping::ball_to_cube_volume_preserving)
      .value("identity", CoordinateMapping::identity);
  nb::enum_<Interpolation>(module, "Interpolation")
      .value("linear", Interpolation::linear)
      .value("linear_border", Interpolation::linear_border)
      .value("nearest_neighbor", Interpolation::nearest_neighbor);
  nb::class_<FilterPlacement>(module, "Placement")
      .def(nb::init<Tensor, Tensor, Tensor, Tensor, CoordinateMapping, Interpolation, bool>());
  nb::class_<ContinuousOptions>(module, "Options").def(nb::init<std::int64_t, bool>());

  module.def("conv", continuous_conv, ReleaseGil());
  module.def("conv", continuous_conv_transpose, ReleaseGil());
  module.def("filter_gradient", continuous_conv_backprop_filter, ReleaseGil());
  module.def("filter_gradient", continuous_conv_transpose_backprop_filter, ReleaseGil());
  module.def("feature_gradient", continuous_conv_backprop_features, ReleaseGil());
  module.def("feature_gradient", continuous_conv_transpose_backprop_features, ReleaseGil());
}

const Submodule submodule("continuous", bind);

}  // namespace
}  // namespace pumice::python
