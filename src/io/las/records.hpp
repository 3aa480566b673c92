#pragma once

// Turns a cloud, or a piece of one, into LAS point records.

#include <set>

#include "io/las/values.hpp"

namespace pumice::detail {

/// What depends on all of a cloud's values, as far as they have been seen.
struct LasChoices {
  std::vector<AxisCoder> axes;
  /// The dimensions that do not hold their field as it is, and those that do not hold it stretched.
  std::set<std::string> inexact;
  std::set<std::string> unstretched;
  /// The dimensions of intensity and colour whose field is not all zeros.
  std::set<std::string> lit;

  /// Records can share a file only if this was the same after making each.
  std::int64_t revision() const;
};

struct LasRecords {
  LasHeader header;
  LasSummary summary{};
  /// They pack into the records.
  std::vector<Tensor> columns{};
  /// These are marked as withheld.
  std::int64_t points_without_position = 0;
  WriteWarnings warnings{};
};

LasRecords make_las_records(const PointCloud& cloud, bool compress, LasChoices& choices);

}  // namespace pumice::detail
