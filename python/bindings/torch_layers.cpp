// pumice._core.torch_layers: the voxel layers and their gradients, on PyTorch's tensors.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <pumice/sparse.hpp>
#include <pumice/views.hpp>

#include "torch_call.hpp"

namespace pumice::python {
namespace {

using sparse::Coordinates;
using sparse::KernelMap;
using sparse::Pooling;
using Sizes = std::vector<int>;

/// As pumice.torch._ops.Settings.
using SettingsTuple = std::tuple<std::int64_t, int, bool, bool, bool>;

/// How a layer's parameter becomes a filter. Nothing is cached between calls, since PyTorch cannot
/// tell of every change to a parameter.
class Contraction {
 public:
  Contraction(const KernelMap* map, const SettingsTuple& settings) : map_(map) {
    std::tie(out_channels_, groups_, out_first_, allow_tf32_, casts_weight_) = settings;
  }

  Tensor forward(const Tensor& features, const Tensor& weight, const std::optional<Tensor>& bias,
                 const std::optional<Tensor>& out) const {
    const sparse::ConvOptions options{.bias = bias, .out = out, .allow_tf32 = allow_tf32_};
    const sparse::Filter filter = as_filter(weight, features);
    return map_ != nullptr ? sparse::conv(features, filter, *map_, options)
                           : sparse::linear(features, filter, options);
  }

  Tensor feature_gradient(const Tensor& weight, const Tensor& gradient,
                          const std::optional<Tensor>& out) const {
    const sparse::GradientOptions options{.out = out, .allow_tf32 = allow_tf32_};
    const sparse::Filter filter = as_filter(weight, gradient);
    return map_ != nullptr ? sparse::conv_feature_gradient(gradient, filter, *map_, options)
                           : sparse::linear_feature_gradient(gradient, filter, options);
  }

  Tensor weight_gradient(const Tensor& features, const Tensor& weight, const Tensor& gradient,
                         const std::optional<Tensor>& out) const {
    Tensor result = out ? *out : empty(weight.shape(), weight.dtype(), weight.device());
    const sparse::GradientOptions options{.out = taps_first(result), .allow_tf32 = allow_tf32_};
    const sparse::Filter filter = as_filter(weight, gradient);
    if (map_ != nullptr) {
      sparse::conv_filter_gradient(features, gradient, filter, *map_, options);
    } else {
      sparse::linear_filter_gradient(features, gradient, filter, options);
    }
    return result;
  }

 private:
  Tensor taps_first(const Tensor& weight) const {
    const std::int64_t taps = map_ != nullptr ? map_->taps() : 1;
    if (!out_first_) return reshape(weight, {taps, -1, out_channels_});
    return transpose(reshape(weight, {out_channels_, taps, -1}), {1, 2, 0});
  }

  sparse::Filter as_filter(const Tensor& weight, const Tensor& rows) const {
    return {taps_first(weight), groups_, casts_weight_ ? rows.dtype() : weight.dtype()};
  }

  const KernelMap* map_;
  std::int64_t out_channels_ = 0;
  int groups_ = 1;
  bool out_first_ = false;
  bool allow_tf32_ = false;
  bool casts_weight_ = false;
};

nb::object conv(nb::handle features, nb::handle weight, nb::handle bias, const KernelMap* map,
                const SettingsTuple& settings) {
  TorchCall call(features);
  const Tensor weights = TorchCall::view(weight);
  const std::optional<Tensor> biases = TorchCall::view_optional(bias);
  const Tensor& rows = call.first();
  const Shape shape{map != nullptr ? map->outputs().rows() : rows.shape(0), std::get<0>(settings)};
  return call.give_computed(features, shape, rows.dtype(), [&](const auto& out) {
    return Contraction(map, settings).forward(rows, weights, biases, out);
  });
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
  const Tensor rows = given.is_contiguous() ? given : without_gil([&] { return given.copy(); });
  const auto to_features = [&](const auto& out) {
    return layer.feature_gradient(weights, rows, out);
  };
  const auto to_weight = [&](const auto& out) {
    return layer.weight_gradient(inputs, weights, rows, out);
  };
  return nb::make_tuple(
      wants_features ? call.give_computed(gradient, inputs.shape(), rows.dtype(), to_features)
                     : nb::none(),
      wants_weight ? call.give_computed(weight, weights.shape(), weights.dtype(), to_weight)
                   : nb::none(),
      wants_bias ? call.give(without_gil([&] { return sparse::bias_gradient(rows); }))
                 : nb::none());
}

KernelMap make_map(const Coordinates& inputs, const Coordinates* onto, std::string_view kind,
                   Sizes size, Sizes stride, Sizes padding, Sizes dilation, bool by_cells) {
  const TorchCall call(inputs.device());
  const nb::gil_scoped_release released;
  if (kind == "submanifold") return sparse::submanifold_map(inputs, size, dilation);
  const sparse::Window window{std::move(size), std::move(stride), std::move(padding),
                              std::move(dilation)};
  if (kind == "transposed") {
    return onto != nullptr ? sparse::map_between(*onto, inputs, window).inverse()
                           : sparse::transposed_map(inputs, window);
  }
  if (onto != nullptr) return sparse::map_between(inputs, *onto, window);
  return sparse::strided_map(inputs, window,
                             by_cells ? sparse::OutputRule::cells : sparse::OutputRule::reached);
}

void bind_geometry(nb::module_& module) {
  nb::class_<Coordinates>(module, "Coordinates")
      .def_static("make",
                  [](nb::handle indices, const Sizes& extent) {
                    const TorchCall call(indices);
                    return without_gil([&] { return Coordinates(call.first(), extent); });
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
  module.def(
      "voxelize",
      [](nb::handle positions, nb::handle features, nb::handle batch, double size, bool offsets) {
        TorchCall call(positions);
        const Tensor values = TorchCall::view(features);
        const sparse::VoxelizeOptions options{TorchCall::view_optional(batch), offsets};
        sparse::Voxels voxels =
            without_gil([&] { return sparse::voxelize(call.first(), values, size, options); });
        return nb::make_tuple(call.give(voxels.features), std::move(voxels.coordinates),
                              call.give(voxels.point_rows));
      },
      "positions"_a, "features"_a, "batch"_a.none(), "size"_a, "offsets"_a);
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
      .def("use_torch_allocator_on_cpu", TorchCall::use_torch_allocator_on_cpu);
}

const Submodule submodule("torch_layers", bind);

}  // namespace
}  // namespace pumice::python
