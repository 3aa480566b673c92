// pumice._core.model: what pumice.Model is made of.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <pumice/io/output_file.hpp>
#include <pumice/io/point_cloud.hpp>
#include <pumice/model.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

Model model_from_bytes(const nb::bytes& bytes) {
  const std::span contents(static_cast<const std::byte*>(bytes.data()), bytes.size());
  const nb::gil_scoped_release released;
  return Model::from_bytes(contents);
}

nb::bytes model_to_bytes(const Model& model) {
  return nb::bytes(model.bytes().data(), model.bytes().size());
}

template <class Points>
Prediction run_points(const Runner& runner, const Points& points, const std::string& units,
                      bool classes_only) {
  return runner.run(points, {.units = units, .classes_only = classes_only});
}

template <class Points>
ModelInput voxelize(const Runner& runner, const Points& points, const std::string& units) {
  return runner.voxelize(points, {.units = units});
}

std::vector<std::string_view> name_output_kinds(const Model& model) {
  std::vector<std::string_view> kinds;
  for (const OutputKind kind : model.output_kinds())
    kinds.push_back(detail::output_kind_name(kind));
  return kinds;
}

void write_boxes(const std::filesystem::path& path, const Tensor& table,
                 const std::vector<std::string>& class_names, bool as_json) {
  OutputFile file(path);
  (as_json ? write_boxes_json : write_boxes_csv)(file, detail::read_boxes(table, class_names));
  file.commit();
}

Prediction run_voxels(const Runner& runner, const Tensor& indices, const Tensor& features,
                      std::vector<int> extent, std::optional<std::int64_t> batches) {
  return runner.run(sparse::Coordinates(indices, std::move(extent)), features,
                    {.batches = batches});
}

/// (name, values, coordinates or None) for each.
nb::list list_outputs(const Prediction& prediction) {
  nb::list outputs;
  for (const ModelOutput& output : prediction.outputs) {
    const nb::object indices =
        output.coordinates ? nb::cast(Tensor(output.coordinates->indices())) : nb::none();
    outputs.append(nb::make_tuple(output.name, Tensor(output.values), indices));
  }
  return outputs;
}

void bind(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", &Model::load, ReleaseGil())
      .def_static("from_bytes", model_from_bytes)
      .def_static("make", detail::make_model, ReleaseGil())
      .def_static("minkunet", &Model::minkunet, ReleaseGil())
      .def("save", &Model::save, ReleaseGil())
      .def("to_bytes", model_to_bytes)
      .def_prop_ro("voxel_size", &Model::voxel_size)
      .def_prop_ro("input_channels", &Model::input_channels)
      .def_prop_ro("required_fields", &Model::required_fields)
      .def_prop_ro("optional_fields", &Model::optional_fields)
      .def_prop_ro("recipe_json", detail::recipe_json)
      .def_prop_ro("output_kinds", name_output_kinds)
      .def_prop_ro("class_names", &Model::class_names)
      .def_prop_ro("output_names", &Model::output_names)
      .def_prop_ro("parameter_count", &Model::parameter_count)
      .def_prop_ro("is_trained", &Model::is_trained);

  nb::class_<Prediction>(module, "Prediction")
      .def_prop_ro("scores", [](const Prediction& prediction) { return prediction.scores; })
      .def_ro("warnings", &Prediction::warnings)
      .def_ro("capped_points", &Prediction::capped_points)
      .def("outputs", list_outputs)
      .def("classes", &Prediction::classes, ReleaseGil());

  nb::class_<ModelInput>(module, "ModelInput")
      .def_prop_ro("coordinates",
                   [](const ModelInput& input) { return input.coordinates.indices().copy(); })
      .def_prop_ro("extent", [](const ModelInput& input) { return input.coordinates.extent(); })
      .def_prop_ro("features", [](const ModelInput& input) { return input.features; })
      .def_prop_ro("rows", [](const ModelInput& input) { return input.point_rows; })
      .def_ro("warnings", &ModelInput::warnings);

  module.def("write_boxes", write_boxes, ReleaseGil());

  nb::class_<Runner>(module, "Runner")
      .def_static(
          "make",
          [](const Model& model, Device device, std::string_view precision) {
            return Runner(model, device, detail::parse_precision(precision));
          },
          ReleaseGil())
      .def_prop_ro("device", &Runner::device)
      .def_prop_ro("precision",
                   [](const Runner& runner) { return detail::precision_name(runner.precision()); })
      .def("run", run_points<PointCloud>, ReleaseGil())
      .def("run", run_points<Tensor>, ReleaseGil())
      .def("voxelize", voxelize<PointCloud>, ReleaseGil())
      .def("voxelize", voxelize<Tensor>, ReleaseGil())
      .def("run_voxels", run_voxels, "indices"_a, "features"_a, "extent"_a, "batches"_a.none(),
           ReleaseGil());
}

const Submodule submodule("model", bind);

}  // namespace
}  // namespace pumice::python
