#pragma once

// The container of a model file: a header's length, a JSON header, then the tensors' bytes.

#include <nlohmann/json.hpp>
#include <pumice/model.hpp>

#include "graph/graph.hpp"
#include "io/file.hpp"

namespace pumice::detail {

/// Checks a file in two steps, so that its metadata can be judged before its tensors are.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(FileBytes file);

  /// An object, which is empty if the file has no metadata.
  const Json& metadata() const;
  /// Read-only views of the file. They must be floats, and cover its data exactly.
  graph::Parameters tensors() const;

 private:
  FileBytes file_;
  std::size_t data_start_ = 0;
  Json header_;
};

/// The tensors are float32, float16 or bfloat16, in any layout and on any device.
FileBytes write_safetensors(const NamedTexts& metadata, NamedTensors tensors);

}  // namespace pumice::detail
