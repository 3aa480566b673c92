#pragma once

// A model scales an intensity or a colour by its dtype, which not every format keeps.

#include <map>
#include <string>

#include "io/codecs.hpp"

namespace pumice::detail {

/// Finds the fields that a model would see differently once they were written and read back.
class ScaleCheck {
 public:
  explicit ScaleCheck(const Codec& codec) : codec_(codec) {}

  /// Takes each piece of the cloud, since text gets its types from all of a column's values.
  void add(const PointCloud& piece);
  void add_warnings(WriteWarnings& warnings) const;

 private:
  struct Column {
    DType dtype = DType::float32;
    /// The name that it is read back under.
    std::string read_name;
    bool is_seen_by_models = false;
    /// As `largest_count` gives it.
    double largest = 0;
  };

  DType dtype_read_back(const Column& column) const;

  const Codec& codec_;
  std::map<std::string, Column> columns_;
};

}  // namespace pumice::detail
