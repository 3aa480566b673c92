// pumice._core.torch_voxelize: the voxelizer, on PyTorch's tensors.

#include <nanobind/stl/vector.h>

#include <pumice/sparse/voxelizer.hpp>

#include "torch_call.hpp"

namespace pumice::python {
namespace {

using Recipe = detail::VoxelRecipe;

nb::tuple list_points(nb::handle positions, nb::handle features, const std::vector<double>& size,
                      const std::vector<double>& origin, const std::vector<int>& extent,
                      const std::vector<int>& axes, std::int64_t max_voxels,
                      std::int64_t max_points) {
  TorchCall call(positions);
  const Tensor values = TorchCall::view(features);
  const detail::Voxelizer voxelizer({size, origin, extent, Recipe::Arithmetic::as_positions, axes,
                                     Recipe::Order::by_appearance, max_voxels, max_points,
                                     Recipe::Features::points});
  const auto voxels = without_gil([&] { return voxelizer.finish(call.first(), values); });
  return nb::make_tuple(call.give(voxels.features), call.give(voxels.coordinates.indices()),
                        call.give(voxels.point_counts), call.give(voxels.point_rows));
}

void bind(nb::module_& module) { module.def("list_points", list_points); }

const Submodule submodule("torch_voxelize", bind);

}  // namespace
}  // namespace pumice::python
