#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <pumice/io.hpp>
#include <pumice/views.hpp>

#include "compute.hpp"
#include "file_options.hpp"
#include "files.hpp"

namespace pumice::cli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The count and bounding box of the points whose x, y and z are all finite.
struct Bounds {
  std::int64_t points = 0;
  std::vector<double> low{infinity, infinity, infinity};
  std::vector<double> high{-infinity, -infinity, -infinity};
};

Bounds find_bounds(const PointCloud& cloud) {
  constexpr std::int64_t block = 1 << 14;
  Bounds bounds;
  for (std::int64_t begin = 0; begin < cloud.size(); begin += block) {
    const auto values = [&](const char* axis) {
      return slice(cloud.at(axis), 0, begin, begin + block).to_vector<double>();
    };
    const std::array xyz{values("x"), values("y"), values("z")};
    for (std::size_t i = 0; i < xyz[0].size(); ++i) {
      if (!std::isfinite(xyz[0][i]) || !std::isfinite(xyz[1][i]) || !std::isfinite(xyz[2][i])) {
        continue;
      }
      ++bounds.points;
      for (int axis = 0; axis < 3; ++axis) {
        bounds.low[axis] = std::min(bounds.low[axis], xyz[axis][i]);
        bounds.high[axis] = std::max(bounds.high[axis], xyz[axis][i]);
      }
    }
  }
  return bounds;
}

void add_corner(const char* key, const std::vector<double>& corner, bool exists, Report& report) {
  report.member(key, exists ? Json(corner) : Json());
  if (!exists) return;
  report.row(key, fixed(corner[0], 6) + "  " + fixed(corner[1], 6) + "  " + fixed(corner[2], 6));
}

void add_lines(const char* key, const std::vector<std::string>& lines, Report& report) {
  report.member(key, lines);
  for (const std::string& line : lines) report.row(&line == lines.data() ? key : "", line);
}

void add_unit(const std::string& key, const char* label, CoordinateUnit unit, double metres,
              Report& report) {
  const std::string name(detail::unit_name(unit));
  report.member(key, name.empty() ? Json() : Json(name));
  report.member(key + "_metres", metres > 0 ? Json(metres) : Json());
  if (name.empty()) return;
  report.row(label, metres == 0 || metres == 1 ? name : name + " (" + shortest(metres) + " m)");
}

void add_coordinate_system(const CloudMetadata& metadata, Report& report) {
  const std::string& system = metadata.coordinate_system;
  report.member("coordinate_system", system.empty() ? Json() : Json(system));
  // The first quoted string in WKT is the coordinate system's name.
  const std::size_t start = system.find('"') + 1;
  if (!system.empty()) report.row("system", system.substr(start, system.find('"', start) - start));
  add_unit("horizontal_unit", "unit of x, y", metadata.horizontal_unit,
           metadata.horizontal_unit_metres, report);
  add_unit("vertical_unit", "unit of z", metadata.vertical_unit, metadata.vertical_unit_metres,
           report);
}

void describe_cloud(const PointCloud& cloud, Report& report) {
  const Bounds bounds = find_bounds(cloud);
  report.add("format", cloud.metadata().format);
  report.add("points", cloud.size());
  report.add("finite_points", bounds.points);
  add_corner("min", bounds.low, bounds.points > 0, report);
  add_corner("max", bounds.high, bounds.points > 0, report);
  add_coordinate_system(cloud.metadata(), report);

  std::vector<std::string> names;
  std::vector<std::string> dtypes;
  for (const Field& field : cloud.fields()) {
    names.push_back(field.name);
    dtypes.emplace_back(dtype_name(field.values.dtype()));
    report.row(names.size() == 1 ? "fields" : "", field.name + " (" + dtypes.back() + ")");
  }
  report.member("fields", names);
  report.member("dtypes", dtypes);
  add_lines("comments", cloud.metadata().comments, report);
  add_lines("omitted", cloud.metadata().omitted, report);
  report.warn(cloud.metadata().warnings);
}

std::string size_text(const std::array<double, 3>& size) {
  if (size[0] == size[1] && size[0] == size[2]) return shortest(size[0]);
  return shortest(size[0]) + " x " + shortest(size[1]) + " x " + shortest(size[2]);
}

void describe_model(const Model& model, Report& report) {
  const auto add_names = [&](const char* key, const char* label, const auto& names) {
    report.member(key, names);
    report.row(label, names.empty() ? "none" : joined(names));
  };
  report.add("format", "Pumice model");
  report.add("format_version", model.format_version());
  report.add("parameters", model.parameter_count());
  report.member("trained", model.is_trained());
  report.row("weights", model.is_trained() ? "trained" : "untrained (random)");
  const bool takes_points = model.voxel_size() > 0;
  report.member("voxel_size", takes_points ? Json(model.voxel_size()) : Json());
  report.member("voxel_sizes", takes_points ? Json(model.voxel_sizes()) : Json());
  report.row("voxel size",
             takes_points ? size_text(model.voxel_sizes()) : "none: it takes only voxelized input");
  if (const std::string reason = detail::whole_cloud_reason(model); !reason.empty()) {
    report.row("tiles", "no, since " + reason);
  }
  add_names("input_channels", "input channels", model.input_channels());
  add_names("required_fields", "required fields", model.required_fields());
  report.member("optional_fields", model.optional_fields());
  if (!model.optional_fields().empty())
    report.row("optional fields", joined(model.optional_fields()));
  std::vector<std::string> kinds;
  for (const OutputKind kind : model.output_kinds()) {
    kinds.emplace_back(detail::output_kind_name(kind));
    report.row(kinds.size() == 1 ? "outputs" : "",
               model.output_names()[kinds.size() - 1] + " (" + kinds.back() + ")");
  }
  report.member("outputs", model.output_names());
  report.member("output_kinds", kinds);
  report.add("output_channels", model.output_channels());
  add_names("classes", "classes", model.class_names());
}

}  // namespace

void info(const Arguments& arguments) {
  apply_threads(arguments);
  Report report;
  if (is_model_file(arguments.input)) {
    describe_model(Model::load(arguments.input), report);
  } else {
    describe_cloud(read_cloud(arguments.input, read_options(arguments)), report);
  }
  report.print(arguments.json);
}

}  // namespace pumice::cli
