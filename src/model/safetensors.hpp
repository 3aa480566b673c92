#pragma once

// The container of a model file: a header's length, a JSON header, then the tensors' bytes.

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <pumice/tensor.hpp>

#include "graph/json.hpp"
#include "io/file.hpp"

namespace pumice::detail {

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// Checks a file in two steps, so that its metadata can be judged before its tensors are.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(FileBytes file);

  /// An object, which is empty if the file has no metadata.
  const Json& metadata() const;
  /// Read-only views of the file. They must be floats, and cover its data exactly.
  NamedTensors tensors() const;

 private:
  FileBytes file_;
  std::size_t data_start_ = 0;
  Json header_;
};

struct FloatArray {
  std::string name;
  Shape shape;
  std::vector<float> values;
};

FileBytes write_safetensors(const std::vector<std::pair<std::string, std::string>>& metadata,
                            const std::vector<FloatArray>& arrays);

}  // namespace pumice::detail
