#pragma once

#include <cstdint>
#include <vector>

#include <pumice/live.hpp>

#include "model/model_file.hpp"

namespace pumice::detail {

/// Generated points with every field that a model reads. The model must outlive it.
class WarmUpFrame {
 public:
  /// Points lie about `spacing` voxels apart, if the model's range has room for that.
  WarmUpFrame(const ModelFile& model, std::int64_t points, double spacing);

  Frame frame() const;

 private:
  std::vector<FrameField> fields_;
  std::int64_t columns_;
  std::vector<double> values_;
};

}  // namespace pumice::detail
