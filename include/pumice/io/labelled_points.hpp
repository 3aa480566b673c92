#pragma once

// Private: how `pumice train` reads a classified cloud of any size.

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <pumice/export.hpp>
#include <pumice/tensor.hpp>

namespace pumice::detail {

/// Takes float64 positions [points, 3] in metres, and each point's float64 value of the field.
using LabelledSink = std::function<void(const Tensor& positions, const Tensor& labels)>;

struct LabelledFile {
  /// Whether the field is the one that holds ASPRS codes.
  bool is_asprs = false;
  std::vector<std::string> warnings;
};

/// Gives `sink` the file in pieces. `units` is as `RunOptions::units`. A point
/// that a run would leave out has an x of NaN, except for noise if `keeps_noise` is set.
PUMICE_API LabelledFile read_labelled_points(const std::filesystem::path& path,
                                             const std::string& field, const std::string& units,
                                             bool keeps_noise, const LabelledSink& sink);

}  // namespace pumice::detail
