#pragma once

#include <array>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/model.hpp>

#include "graph/graph.hpp"
#include "io/file.hpp"
#include "model/features.hpp"

namespace pumice::detail {

/// The newest version that this release reads.
inline constexpr int model_format_version = 1;

/// A model file's bytes, and what they say. docs/model-format.md is the specification.
struct ModelFile {
  /// Checks everything.
  explicit ModelFile(FileBytes contents, std::filesystem::path path = {});

  FileBytes bytes;
  /// Empty if it came from memory.
  std::filesystem::path source;
  /// Of the bytes. Found when first needed.
  mutable std::uint32_t checksum = 0;
  mutable std::once_flag has_checksum;
  int version = 0;
  /// 0 if the model takes only voxelized input.
  double voxel_size = 0;
  /// The position's axis that each column of the coordinates holds.
  std::array<int, 3> axes{0, 1, 2};
  bool is_trained = true;
  InputFeatures features;
  graph::Graph graph;
  std::vector<std::string> class_names;
  std::vector<std::string> output_names;
};

const ModelFile& file_of(const Model& model);

/// Throws unless the model gives scores for points.
void check_takes_points(const ModelFile& file);

}  // namespace pumice::detail
