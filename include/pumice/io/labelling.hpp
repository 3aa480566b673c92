#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/export.hpp>
#include <pumice/io/formats.hpp>

// The steps before and after running a model on a file's points.
namespace pumice {

/// A line for each sign that the coordinates are not in metres, as models expect them: the file
/// states another unit, or the values look like degrees.
PUMICE_API std::vector<std::string> unit_warnings(const PointCloud& cloud);

/// The cloud with each point's class, ready to be written as `format`. `classes` is integers
/// [points]: an index into `class_names`, or -1 for none. They become the field
/// "predicted_class"; but for LAS and LAZ, if each name is that of an ASPRS class, their codes
/// become "classification", in which a withheld or noise point with -1 keeps its code. Raw scans
/// and PTS have fixed fields, and are an error.
PUMICE_API PointCloud with_classes(const PointCloud& cloud, const Tensor& classes,
                                   const std::vector<std::string>& class_names, CloudFormat format);

namespace detail {

/// For each of a model's classes, the codes that stand for it in files, or none. A run writes the
/// first.
using ClassCodes = std::vector<std::vector<int>>;

/// Letter case does not matter, and `_` or `-` may stand for a space.
PUMICE_API std::optional<int> asprs_code(std::string_view name);
/// Empty for a code that has no standard meaning.
PUMICE_API std::string_view asprs_name(int code);

/// Empty for `unknown`.
PUMICE_API std::string_view unit_name(CoordinateUnit unit);

// In the functions below, `option` is as `RunOptions::units`.

/// The metres in a unit of x and y, and in one of z.
struct UnitLengths {
  double horizontal = 1;
  double vertical = 1;
};

/// If the file states only one of the units, the other is the same. Degrees stay as they are.
PUMICE_API UnitLengths unit_lengths(const CloudMetadata& metadata, std::string_view option);
/// `cloud.positions()` as a model sees them. They are float64 if they were converted.
PUMICE_API Tensor positions_in_metres(const PointCloud& cloud, std::string_view option);
/// A line for each reason why those may still not be in metres.
PUMICE_API std::vector<std::string> unit_doubts(const PointCloud& cloud, std::string_view option);

}  // namespace detail
}  // namespace pumice
