#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/model.hpp>

#include "graph/graph.hpp"
#include "io/file.hpp"
#include "model/features.hpp"
#include "model/recipe.hpp"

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
  bool is_trained = true;
  InputFeatures features;
  Recipe recipe;
  /// What both were read from. Empty if the model takes only voxelized input.
  std::string recipe_json;
  graph::Graph graph;
  std::vector<std::string> class_names;
  /// For each class, its codes in point-cloud files. Empty if the file states none.
  std::vector<std::vector<int>> class_codes;
  std::vector<std::string> output_names;
  std::vector<OutputKind> output_kinds;
};

const ModelFile& file_of(const Model& model);

/// Throws unless the model says how points become voxels.
void check_takes_points(const ModelFile& file);
/// Throws unless it also gives scores for them.
void check_scores_points(const ModelFile& file);
/// Throws if its recipe rules out tiles.
void check_recipe_allows_tiles(const ModelFile& file);

}  // namespace pumice::detail
