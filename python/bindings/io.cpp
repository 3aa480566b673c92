// pumice._core.io: what pumice.PointCloud and the file functions are made of.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <pumice/io.hpp>
#include <pumice/io/metadata_bytes.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

std::optional<std::string> unit_name(CoordinateUnit unit) {
  if (unit == CoordinateUnit::unknown) return std::nullopt;
  return std::string(detail::unit_name(unit));
}

PointCloud make_cloud(const Strings& names, const std::vector<Tensor>& values,
                      const CloudMetadata& metadata) {
  PointCloud cloud;
  for (std::size_t i = 0; i < names.size(); ++i) cloud.add(names[i], values.at(i));
  cloud.metadata() = metadata;
  return cloud;
}

nb::typed<nb::dict, std::string, Tensor> cloud_fields(const PointCloud& cloud) {
  nb::dict fields;
  for (const Field& field : cloud.fields())
    fields[nb::cast(field.name)] = nb::cast(Tensor(field.values));
  return fields;
}

ReadOptions read_options(const Strings& columns, const std::string& delimiter,
                         const std::string& decimal) {
  for (const std::string& given : {delimiter, decimal}) {
    if (given.size() <= 1) continue;
    throw Error(ErrorKind::value,
                "got '" + given + "', but delimiter and decimal each take one ASCII character");
  }
  return {columns, delimiter[0], decimal[0]};
}

Strings write(const fs::path& path, const PointCloud& cloud, std::string_view encoding) {
  return write_cloud(path, cloud, detail::parse_encoding(encoding));
}

PointCloud add_classes(const PointCloud& cloud, const Tensor& classes, const Strings& names,
                       const fs::path& path) {
  return with_classes(cloud, classes, names, output_format(path));
}

nb::bytes metadata_to_bytes(const CloudMetadata& metadata) {
  const std::string bytes = detail::metadata_to_bytes(metadata);
  return nb::bytes(bytes.data(), bytes.size());
}

CloudMetadata metadata_from_bytes(const nb::bytes& bytes) {
  return detail::metadata_from_bytes({bytes.c_str(), bytes.size()});
}

void bind(nb::module_& module) {
  nb::class_<CloudMetadata>(module, "Metadata")
      .def(nb::init<>())
      .def_ro("format", &CloudMetadata::format)
      .def_rw("comments", &CloudMetadata::comments)
      .def_ro("omitted", &CloudMetadata::omitted)
      .def_ro("warnings", &CloudMetadata::warnings)
      .def_ro("coordinate_system", &CloudMetadata::coordinate_system)
      .def_prop_ro("horizontal_unit",
                   [](const CloudMetadata& m) { return unit_name(m.horizontal_unit); })
      .def_prop_ro("vertical_unit",
                   [](const CloudMetadata& m) { return unit_name(m.vertical_unit); })
      .def("to_bytes", metadata_to_bytes)
      .def_static("from_bytes", metadata_from_bytes)
      .def("copy", [](const CloudMetadata& metadata) { return metadata; });

  nb::class_<PointCloud>(module, "Cloud")
      .def_static("make", make_cloud)
      .def_static("from_array", &PointCloud::from_array)
      .def("fields", cloud_fields)
      .def("metadata", [](const PointCloud& cloud) { return cloud.metadata(); })
      .def("positions", &PointCloud::positions, ReleaseGil())
      .def("unit_warnings", unit_warnings)
      .def("unit_doubts", detail::unit_doubts)
      .def("with_classes", add_classes, ReleaseGil());

  nb::class_<ReadOptions>(module, "ReadOptions").def_static("make", read_options);
  module.def("read_cloud", read_cloud, ReleaseGil())
      .def("write_cloud", write, ReleaseGil())
      .def("read_npz", read_npz, ReleaseGil())
      .def("write_npz", write_npz, ReleaseGil())
      .def("read_npy", read_npy, ReleaseGil())
      .def("write_npy", nb::overload_cast<const fs::path&, const Tensor&>(write_npy), ReleaseGil());
}

const Submodule submodule("io", bind);

}  // namespace
}  // namespace pumice::python
