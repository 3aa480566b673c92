// pumice._core.survey: running a model on files and folders.

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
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
                         const std::optional<fs::path>& picture, const Progress& progress,
                         const std::string& units) {
  return {read,
          detail::parse_encoding(encoding),
          max_memory ? std::optional(detail::parse_memory_size(*max_memory)) : std::nullopt,
          picture.value_or(fs::path()),
          progress,
          units};
}

bool is_up_to_date(const Model& model, std::string_view precision, const fs::path& input,
                   const detail::Margin& margin, const fs::path& output,
                   const FileOptions& options) {
  return detail::is_up_to_date(model, detail::parse_precision(precision), input, margin, output,
                               options);
}

nb::typed<nb::list, nb::str> warnings_of(const FileReport& report) {
  nb::list warnings;
  for (const std::string& warning : report.warnings) warnings.append(message(warning));
  return warnings;
}

/// Binds a struct that Python only hands on, and pickles for other processes.
template <class Struct, class... Types>
void bind_picklable(nb::module_& module, const char* name, Types Struct::*... members) {
  nb::class_<Struct>(module, name)
      .def(nb::init<>())
      .def("__getstate__",
           [members...](const Struct& value) { return std::tuple(value.*members...); })
      .def("__setstate__", [members...](Struct& value, const std::tuple<Types...>& state) {
        new (&value) Struct();
        std::tie(value.*members...) = state;
      });
}

void bind(nb::module_& module) {
  using detail::Footprint;
  using detail::Margin;
  bind_picklable(module, "Footprint", &Footprint::identity, &Footprint::horizontal_system,
                 &Footprint::vertical_system, &Footprint::boxes, &Footprint::points);
  bind_picklable(module, "Margin", &Margin::input_identity, &Margin::files, &Margin::boxes,
                 &Margin::points, &Margin::checksum, &Margin::warnings);
  nb::class_<FileOptions>(module, "FileOptions").def_static("make", file_options);
  nb::class_<FolderOptions>(module, "FolderOptions")
      .def(nb::init<FileOptions, std::string, bool, bool, decltype(FolderOptions::on_file)>());

  nb::class_<FileReport>(module, "FileReport")
      .def_ro("points", &FileReport::points)
      .def_ro("skipped_points", &FileReport::skipped_points)
      .def_ro("withheld_points", &FileReport::withheld_points)
      .def_ro("noise_points", &FileReport::noise_points)
      .def_ro("horizontal_unit_metres", &FileReport::horizontal_unit_metres)
      .def_ro("vertical_unit_metres", &FileReport::vertical_unit_metres)
      .def_ro("voxels", &FileReport::voxels)
      .def_ro("tiles", &FileReport::tiles)
      .def_ro("class_counts", &FileReport::class_counts)
      .def_ro("outside_points", &FileReport::outside_points)
      .def_ro("capped_points", &FileReport::capped_points)
      .def_ro("box_counts", &FileReport::box_counts)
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
      .def("find_footprint", detail::find_footprint, ReleaseGil())
      .def("plan_margins", detail::plan_margins, ReleaseGil())
      .def("is_up_to_date", is_up_to_date, ReleaseGil())
      .def("run_among", detail::run_among, ReleaseGil());
}

const Submodule submodule("survey", bind);

}  // namespace
}  // namespace pumice::python
