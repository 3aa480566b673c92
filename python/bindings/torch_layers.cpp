// pumice._core.torch_layers: the voxel layers and their gradients, on PyTorch's tensors.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <pumice/sparse.hpp>

#include "torch_call.hpp"
#include "torch_contraction.hpp"

namespace pumice::python {
namespace {

using sparse::Coordinates;
using sparse::KernelMap;
using sparse::Pooling;
using Sizes = std::vector<int>;

nb::object conv(nb::handle features, nb::handle weight, nb::handle bias, const KernelMap* map,
                const SettingsTuple& settings) {
  TorchCall call(features);
  const Tensor weights = TorchCall::view(weight);
  const std::optional<Tensor> biases = TorchCall::view_optional(bias);
  const Tensor& rows = call.first();
  const Contraction layer(map, settings);
  const TorchCall::Result out = call.make_result(features, layer.output_shape(rows), rows.dtype());
  call.run([&] { layer.forward(rows, weights, biases, out.view); });
  return out.given;
}

/// Those of the gradients for the features, the weight and the bias that are wanted.
nb::tuple conv_gradients(nb::handle features, nb::handle weight, nb::handle gradient,
                         const KernelMap* map, const SettingsTuple& settings, bool wants_features,
                         bool wants_weight, bool wants_bias) {
  TorchCall call(gradient);
  const Contraction layer(map, settings);
  const Tensor inputs = TorchCall::view(features);
  const Tensor weights = TorchCall::view(weight);
  const Tensor& given = call.first();
  using Result = TorchCall::Result;
  const Result of_features =
      wants_features ? call.make_result(gradient, inputs.shape(), given.dtype()) : Result{};
  const Result of_weight = wants_weight ? call.make_result(weight, weights) : Result{};
  const Tensor rows = call.run([&] {
    Tensor dense = given.contiguous();
    if (of_features.view) layer.feature_gradient(weights, dense, {}, of_features.view);
    if (of_weight.view) layer.weight_gradient(inputs, weights, dense, *of_weight.view);
    return dense;
  });
  return nb::make_tuple(of_features.given, of_weight.given,
                        wants_bias
                            ? call.give(without_gil([&] { return sparse::bias_gradient(rows); }))
                            : nb::none());
}

KernelMap build_map(const Coordinates& inputs, const Coordinates* onto, std::string_view kind,
                    const sparse::Window& window, bool by_cells) {
  if (kind == "submanifold") return sparse::submanifold_map(inputs, window.size, window.dilation);
  if (kind == "transposed") {
    return onto != nullptr ? sparse::map_between(*onto, inputs, window).inverse()
                           : sparse::transposed_map(inputs, window);
  }
  if (onto != nullptr) return sparse::map_between(inputs, *onto, window);
  return sparse::strided_map(inputs, window,
                             by_cells ? sparse::OutputRule::cells : sparse::OutputRule::reached);
}

KernelMap make_map(const Coordinates& inputs, const Coordinates* onto, std::string_view kind,
                   Sizes size, Sizes stride, Sizes padding, Sizes dilation, bool by_cells) {
  const sparse::Window window{std::move(size), std::move(stride), std::move(padding),
                              std::move(dilation)};
  return TorchCall(inputs.device()).run([&] {
    return build_map(inputs, onto, kind, window, by_cells);
  });
}

void bind_geometry(nb::module_& module) {
  nb::class_<Coordinates>(module, "Coordinates")
      .def_static("make",
                  [](nb::handle indices, const Sizes& extent) {
                    TorchCall call(indices);
                    return call.run([&] { return Coordinates(call.first(), extent); });
                  })
      .def("copy_indices",
           [](const Coordinates& self) {
             TorchCall call(self.device());
             return call.give(without_gil([&] { return self.indices().copy(); }));
           })
      .def("is_same",
           [](const Coordinates& self, const Coordinates& other) { return self == other; })
      .def_prop_ro("rows", &Coordinates::rows)
      .def_prop_ro("dims", &Coordinates::dims)
      .def_prop_ro("device", &Coordinates::device)
      .def_prop_ro("extent", &Coordinates::extent);
  nb::class_<KernelMap>(module, "KernelMap")
      .def("outputs", [](const KernelMap& self) { return self.outputs(); })
      .def("inverse", &KernelMap::inverse);
  module.def("make_map", make_map, "inputs"_a, "onto"_a.none(), "kind"_a, "size"_a, "stride"_a,
             "padding"_a, "dilation"_a, "by_cells"_a);
}

Pooling pooling_for(bool is_max) { return is_max ? Pooling::max : Pooling::average; }

void bind_pooling(nb::module_& module) {
  module.def("pool", [](nb::handle features, const KernelMap& map, bool is_max) {
    TorchCall call(features);
    return call.give(
        without_gil([&] { return sparse::pool(call.first(), map, pooling_for(is_max)); }));
  });
  module.def("pool_gradient",
             [](nb::handle features, nb::handle gradient, const KernelMap& map, bool is_max) {
               TorchCall call(features);
               const Tensor rows = TorchCall::view(gradient);
               return call.give(without_gil([&] {
                 return sparse::pool_gradient(call.first(), rows, map, pooling_for(is_max));
               }));
             });
  module.def("global_pool",
             [](nb::handle features, const Coordinates& sites, bool is_max, std::int64_t batches) {
               TorchCall call(features);
               return call.give(without_gil([&] {
                 return sparse::global_pool(call.first(), sites, pooling_for(is_max), batches);
               }));
             });
  module.def("global_pool_gradient", [](nb::handle features, nb::handle gradient,
                                        const Coordinates& sites, bool is_max) {
    TorchCall call(features);
    const Tensor rows = TorchCall::view(gradient);
    return call.give(without_gil([&] {
      return sparse::global_pool_gradient(call.first(), rows, sites, pooling_for(is_max));
    }));
  });
}

void bind_rearranging(nb::module_& module) {
  module.def("prune", [](nb::handle features, const Coordinates& sites, nb::handle keep) {
    TorchCall call(features);
    const Tensor mask = TorchCall::view(keep);
    sparse::Pruned pruned = without_gil([&] { return sparse::prune(call.first(), sites, mask); });
    return nb::make_tuple(call.give(pruned.features), std::move(pruned.map));
  });
  module.def("add", [](nb::handle first, const Coordinates& first_sites, nb::handle second,
                       const Coordinates& second_sites) {
    TorchCall call(first);
    const Tensor rows = TorchCall::view(second);
    sparse::Added sum =
        without_gil([&] { return sparse::add(call.first(), first_sites, rows, second_sites); });
    return nb::make_tuple(call.give(sum.features), std::move(sum.from_first),
                          std::move(sum.from_second));
  });
  module.def("moved_gradient", [](nb::handle gradient, const KernelMap& map) {
    TorchCall call(gradient);
    return call.give(without_gil([&] { return sparse::moved_gradient(call.first(), map); }));
  });
  module.def("to_dense", [](nb::handle features, const Coordinates& sites, std::int64_t batches) {
    TorchCall call(features);
    return call.give(without_gil([&] { return sparse::to_dense(call.first(), sites, batches); }));
  });
  module.def("to_dense_gradient", [](nb::handle gradient, const Coordinates& sites) {
    TorchCall call(gradient);
    return call.give(without_gil([&] { return sparse::to_dense_gradient(call.first(), sites); }));
  });
  module.def("from_dense", [](nb::handle dense) {
    TorchCall call(dense);
    sparse::Occupied cells = without_gil([&] { return sparse::from_dense(call.first()); });
    return nb::make_tuple(call.give(cells.features), std::move(cells.coordinates));
  });
}

/// Calls one of the package's own functions with views of the PyTorch tensors among `arguments`, on
/// the device of `first`. It must return a tensor or a tuple of them, and keep none of the views.
nb::object call_with_views(nb::handle function, nb::handle first, const nb::dict& arguments) {
  TorchCall call(first);
  const nb::object tensor_type = nb::module_::import_("torch").attr("Tensor");
  nb::dict views;
  for (const auto& [name, value] : arguments) {
    views[name] =
        nb::isinstance(value, tensor_type) ? nb::cast(TorchCall::view(value)) : nb::borrow(value);
  }
  const nb::object result = function(**views);
  if (nb::isinstance<Tensor>(result)) return call.give(nb::cast<const Tensor&>(result));
  nb::list results;
  for (const nb::handle part : result) results.append(call.give(nb::cast<const Tensor&>(part)));
  return nb::tuple(results);
}

void bind(nb::module_& module) {
  bind_geometry(module);
  bind_pooling(module);
  bind_rearranging(module);
  module.def("conv", conv, "features"_a, "weight"_a, "bias"_a.none(), "map"_a.none(), "settings"_a)
      .def("conv_gradients", conv_gradients, "features"_a, "weight"_a, "gradient"_a, "map"_a.none(),
           "settings"_a, "wants_features"_a, "wants_weight"_a, "wants_bias"_a)
      .def("call_with_views", call_with_views)
      .def("configure", TorchCall::configure, "allocates_on_cpu"_a, "uses_exchange_api"_a);
}

const Submodule submodule("torch_layers", bind);

}  // namespace
}  // namespace pumice::python
