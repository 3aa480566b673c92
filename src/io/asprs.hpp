#pragma once

// The classes of the LAS specification, and how a model's classes map to them.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/labelling.hpp>

namespace pumice::detail {

inline constexpr int unclassified_code = 1;
inline constexpr int ground_code = 2;
inline constexpr int max_class_code = 255;

/// For classes with ASPRS names. A model's only class of vegetation takes all three heights.
ClassCodes codes_of_names(const std::vector<std::string>& class_names);

bool has_all_codes(const ClassCodes& codes);

/// The cloud with these values in the field of this name, which is added if it is new.
PointCloud with_field(const PointCloud& cloud, const std::string& name, const Tensor& values);

/// uint8 [points]: the code of each label, which is an index into `codes` or -1. For -1 it is 0,
/// but a withheld or noise point keeps the code that it has in the cloud.
Tensor codes_of_labels(const PointCloud& cloud, const Tensor& labels, std::span<const int> codes);

}  // namespace pumice::detail
