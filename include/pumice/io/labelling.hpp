#pragma once

#include <string>
#include <vector>

#include <pumice/export.hpp>
#include <pumice/io/formats.hpp>

// The steps before and after running a model on a file's points.
namespace pumice {

/// A line for each sign that the coordinates are not in metres, as models expect them: the file
/// says feet or degrees, or the values look like degrees.
PUMICE_API std::vector<std::string> unit_warnings(const PointCloud& cloud);

/// The cloud with each point's class, ready to be written as `format`. `classes` is integers
/// [points]: an index into `class_names`, or -1 for none. An error unless the format holds classes.
PUMICE_API PointCloud with_classes(const PointCloud& cloud, const Tensor& classes,
                                   const std::vector<std::string>& class_names, CloudFormat format);

/// The field that `with_classes` adds or replaces: "predicted_class", with the indices; but for LAS
/// and LAZ, if each name is that of an ASPRS class, "classification", with their codes.
PUMICE_API std::string class_field(const std::vector<std::string>& class_names, CloudFormat format);

/// False for the formats whose fields are fixed: raw scans and PTS.
PUMICE_API bool holds_classes(CloudFormat format);

}  // namespace pumice
