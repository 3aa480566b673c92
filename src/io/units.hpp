#pragma once

// The units of a cloud's coordinates, and how they become the metres that models expect.

#include <string_view>

#include <pumice/io/labelling.hpp>

namespace pumice::detail {

struct Unit {
  CoordinateUnit kind = CoordinateUnit::unknown;
  /// 0 unless it is a length.
  double metres = 0;

  bool is_known() const { return kind != CoordinateUnit::unknown; }
};

/// Takes a name or an abbreviation in any letter case, such as "mm" or "US survey feet".
Unit unit_named(std::string_view name);
/// A length that rounds one of the usual units gives that unit exactly.
Unit unit_of_length(double metres);

void set_units(CloudMetadata& metadata, Unit horizontal, Unit vertical);

}  // namespace pumice::detail
