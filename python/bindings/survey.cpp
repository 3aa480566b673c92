// pumice._core.survey: running a model on files and folders.

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <pumice/survey.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

namespace fs = std::filesystem;
using Progress = decltype(FileOptions::on_progress);

/// A message may quote bytes from a path or a file.
nb::str message(const std::string& text) {
  return nb::str(nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace"));
}

FileOptions file_options(const ReadOptions& read, std::string_view encoding,
                         const std::optional<std::string>& max_memory,
                         const std::optional<fs::path>& picture, const Progress& progress) {
  return {read, detail::parse_encoding(encoding),
          max_memory ? std::optional(detail::parse_memory_size(*max_memory)) : std::nullopt,
          picture.value_or(fs::path()), progress};
}

bool is_up_to_date(const Model& model, std::string_view precision, const fs::path& input,
                   const std::vector<fs::path>& neighbors, const fs::path& output,
                   const FileOptions& options) {
  return detail::is_up_to_date(model, detail::parse_precision(precision), input, neighbors, output,
                               options);
}

nb::typed<nb::list, nb::str> warnings_of(const FileReport& report) {
  nb::list warnings;
  for (const std::string& warning : report.warnings) warnings.append(message(warning));
  return warnings;
}

void bind(nb::module_& module) {
  nb::class_<FileOptions>(module, "FileOptions").def_static("make", file_options);
  nb::class_<FolderOptions>(module, "FolderOptions")
      .def(nb::init<FileOptions, std::string, bool, bool, decltype(FolderOptions::on_file)>());

  nb::class_<FileReport>(module, "FileReport")
      .def_ro("points", &FileReport::points)
      .def_ro("skipped_points", &FileReport::skipped_points)
      .def_ro("voxels", &FileReport::voxels)
      .def_ro("tiles", &FileReport::tiles)
      .def_ro("class_counts", &FileReport::class_counts)
      .def_ro("class_field", &FileReport::class_field)
      .def_prop_ro("warnings", warnings_of);
  nb::class_<FileOutcome>(module, "FileOutcome")
      .def_ro("input", &FileOutcome::input)
      .def_ro("output", &FileOutcome::output)
      .def_ro("report", &FileOutcome::report)
      .def_prop_ro("error", [](const FileOutcome& outcome) { return message(outcome.error); });

  module.def("run_file", run_file, ReleaseGil())
      .def("run_folder", run_folder, ReleaseGil())
      .def("plan_folder", detail::plan_folder, ReleaseGil())
      .def("find_extent", detail::find_extent, ReleaseGil())
      .def("find_neighbors", detail::find_neighbors, ReleaseGil())
      .def("is_up_to_date", is_up_to_date, ReleaseGil())
      .def("run_among", detail::run_among, ReleaseGil());
  module.attr("NO_EXTENT") = nb::cast(detail::no_extent);
}

const Submodule submodule("survey", bind);

}  // namespace
}  // namespace pumice::python
