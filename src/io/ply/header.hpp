#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/formats.hpp>

#include "io/lines.hpp"

namespace pumice::detail {

/// The words of the `format` line, in the order of `Encoding`.
inline constexpr std::array ply_format_names{"binary_little_endian", "ascii", "binary_big_endian"};

struct PlyProperty {
  std::string name;
  DType dtype = DType::float32;
  /// Set for a list, whose length comes before its values.
  std::optional<DType> length_dtype;
};

struct PlyElement {
  std::string name;
  std::int64_t count = 0;
  std::vector<PlyProperty> properties;
  /// The values that no field holds, as a little-endian file would have them.
  std::string kept_rows;
};

struct PlyHeader {
  Encoding encoding = Encoding::ascii;
  std::vector<std::string> comments;
  std::vector<PlyElement> elements;
  std::vector<std::string> warnings;
};

/// Whether this is the element that holds the points.
bool is_vertex(const PlyElement& element);

/// Takes the lines up to and including `end_header`.
PlyHeader parse_ply_header(Lines& lines);

/// PLY's name for a type, or NumPy's for one that the standard lacks.
std::string_view ply_type_name(DType dtype);

}  // namespace pumice::detail
