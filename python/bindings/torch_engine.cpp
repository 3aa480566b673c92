// pumice._core.torch_engine: runs any graph, and its gradients, on PyTorch's tensors.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <pumice/sparse/voxelizer.hpp>

#include "torch_call.hpp"

namespace pumice::python {
namespace {

using detail::OptionalTensors;
using detail::Program;
using detail::Tape;
using sparse::Coordinates;

/// Returns the outputs, the new voxels, and if asked for the tape and the tensors to save for it.
/// `grids` has each input's Sites, or None.
/// The buffers are the program's last parameters; they have no gradient and are not saved.
nb::tuple forward(const Program& program, const nb::tuple& tensors, const nb::tuple& buffers,
                  const nb::list& grids, std::optional<std::int64_t> batches, bool casts_weights,
                  bool needs_tape) {
  TorchCall call(tensors[0]);
  Program::Arguments arguments{{}, {}, batches, casts_weights, needs_tape};
  arguments.tensors.reserve(tensors.size() + buffers.size());
  arguments.tensors.emplace_back(call.first());
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    arguments.tensors.push_back(TorchCall::view_optional(tensors[i]));
  }
  for (const nb::handle buffer : buffers) arguments.tensors.emplace_back(TorchCall::view(buffer));
  static PyObject* const coordinates = PyUnicode_InternFromString("coordinates");
  for (const nb::handle sites : grids) {
    auto& voxels = arguments.voxels.emplace_back();
    if (!sites.is_none()) voxels = nb::cast<const Coordinates&>(sites.attr(coordinates));
  }
  Program::Results results = call.run([&] { return program.forward(arguments, call); });

  nb::list outputs;
  for (const Tensor& output : results.outputs) outputs.append(call.give(output));
  if (!needs_tape) return nb::make_tuple(outputs, std::move(results.voxels));
  nb::list saved;
  const auto save_if_read = [&](nb::handle tensor) {
    saved.append(results.tape->reads(static_cast<int>(saved.size())) ? tensor
                                                                     : nb::handle(Py_None));
  };
  for (const nb::handle tensor : tensors) save_if_read(tensor);
  for (std::size_t i = 0; i < buffers.size(); ++i) saved.append(nb::none());
  for (const nb::handle output : outputs) save_if_read(output);
  for (const Tensor& block : results.blocks) saved.append(call.give(block));
  return nb::make_tuple(outputs, std::move(results.voxels), std::move(*results.tape), saved);
}

/// Returns a gradient or None for each of the forward pass's `tensors`, for which `wanted` asks. It
/// takes the outputs and blocks out of `saved`, so that each is freed once it has served. All
/// but one of `gradients` may be None.
nb::list backward(const Tape& tape, const nb::tuple& gradients, nb::list saved,
                  const std::vector<bool>& wanted) {
  std::size_t first = 0;
  while (gradients[first].is_none()) ++first;
  TorchCall call(gradients[first]);
  OptionalTensors given(first);
  given.emplace_back(call.first());
  for (std::size_t i = first + 1; i < gradients.size(); ++i) {
    given.push_back(TorchCall::view_optional(gradients[i]));
  }
  OptionalTensors kept;
  kept.reserve(saved.size());
  for (const nb::handle tensor : saved) kept.push_back(TorchCall::view_optional(tensor));
  OptionalTensors parameters;
  for (std::size_t i = tape.input_count(); i < wanted.size(); ++i) {
    parameters.push_back(wanted[i] ? kept.at(i) : std::nullopt);
  }
  call.replace_with_results(parameters);
  const auto release = [&](std::size_t position) {
    const nb::gil_scoped_acquire gil;
    saved[position] = nb::none();
  };
  OptionalTensors found =
      call.run([&] { return tape.backward(given, kept, wanted, parameters, call, release); });

  nb::list results;
  for (const OptionalTensors* part : {&found, &parameters}) {
    for (const std::optional<Tensor>& one : *part)
      results.append(one ? call.give(*one) : nb::none());
  }
  return results;
}

/// Calls one of the package's own functions with views of the PyTorch tensors among `arguments`, on
/// the device of `first`. It must return a tuple of tensors, and keep none of the views.
nb::list call_with_views(nb::handle function, nb::handle first, const nb::dict& arguments) {
  TorchCall call(first);
  const nb::object tensor_type = nb::module_::import_("torch").attr("Tensor");
  nb::dict views;
  for (const auto& [name, value] : arguments) {
    views[name] =
        nb::isinstance(value, tensor_type) ? nb::cast(TorchCall::view(value)) : nb::borrow(value);
  }
  nb::list results;
  for (const nb::handle part : function(**views)) {
    results.append(call.give(nb::cast<const Tensor&>(part)));
  }
  return results;
}

/// The voxelizer, with the recipe of spconv's.
nb::tuple list_points(nb::handle positions, nb::handle features, const std::vector<double>& size,
                      const std::vector<double>& origin, const std::vector<int>& extent,
                      const std::vector<int>& axes, std::int64_t max_voxels,
                      std::int64_t max_points) {
  using Recipe = detail::VoxelRecipe;
  TorchCall call(positions);
  const Tensor values = TorchCall::view(features);
  const detail::Voxelizer voxelizer({size, origin, extent, Recipe::Arithmetic::as_positions, axes,
                                     Recipe::Order::by_appearance, max_voxels, max_points,
                                     Recipe::Features::points});
  const auto voxels = without_gil([&] { return voxelizer.finish(call.first(), values); });
  return nb::make_tuple(call.give(voxels.features), call.give(voxels.coordinates.indices()),
                        call.give(voxels.point_counts), call.give(voxels.point_rows));
}

Coordinates new_voxels(const Coordinates& inputs, std::string_view kind, std::vector<int> size,
                       std::vector<int> stride, std::vector<int> padding, std::vector<int> dilation,
                       bool by_cells, bool first_axis_fastest) {
  TorchCall call(inputs.device());
  const detail::NewVoxels how{
      {std::move(size), std::move(stride), std::move(padding), std::move(dilation)},
      kind == "transposed",
      by_cells,
      first_axis_fastest};
  return call.run([&] { return detail::new_voxels(inputs, how); });
}

void bind(nb::module_& module) {
  nb::class_<Coordinates>(module, "Coordinates")
      .def_static("make",
                  [](nb::handle indices, const std::vector<int>& extent) {
                    TorchCall call(indices);
                    return call.run([&] { return Coordinates(call.first(), extent); });
                  })
      .def("copy_indices",
           [](const Coordinates& self) {
             TorchCall call(self.device());
             return call.give(without_gil([&] { return self.indices().copy(); }));
           })
      .def("find",
           [](const Coordinates& self, nb::handle queries) {
             TorchCall call(queries);
             return call.give(without_gil([&] { return self.find(call.first()); }));
           })
      .def("new_voxels", new_voxels)
      .def_prop_ro("may_repeat", detail::may_repeat)
      .def_prop_ro("batch_limit", detail::batch_limit)
      .def("is_same",
           [](const Coordinates& self, const Coordinates& other) { return self == other; })
      .def_prop_ro("rows", &Coordinates::rows)
      .def_prop_ro("dims", &Coordinates::dims)
      .def_prop_ro("device", &Coordinates::device)
      .def_prop_ro("extent", &Coordinates::extent);
  nb::class_<Program>(module, "Program")
      .def(nb::init<std::string_view>())
      .def("forward", forward, "tensors"_a, "buffers"_a, "grids"_a, "batches"_a, "casts_weights"_a,
           "needs_tape"_a);
  nb::class_<Tape>(module, "Tape").def("backward", backward);
  module.def("call_with_views", call_with_views)
      .def("list_points", list_points)
      .def("configure", TorchCall::configure, "allocates_on_cpu"_a, "uses_exchange_api"_a);
}

const Submodule submodule("torch_engine", bind);

}  // namespace
}  // namespace pumice::python
