#include "io/ply/header.hpp"

#include <array>
#include <utility>

#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/numbers.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::array<std::pair<std::string_view, DType>, 8> standard_types{{
    {"char", DType::int8},
    {"uchar", DType::uint8},
    {"short", DType::int16},
    {"ushort", DType::uint16},
    {"int", DType::int32},
    {"uint", DType::uint32},
    {"float", DType::float32},
    {"double", DType::float64},
}};

/// Many writers use NumPy's names, also for types that the standard lacks.
DType parse_type(const Lines& lines, std::string_view word) {
  const std::string lower = lower_case(word);
  for (const auto& [name, dtype] : standard_types) {
    if (lower == name || lower == dtype_name(dtype)) return dtype;
  }
  for (const DType dtype : {DType::int64, DType::uint64, DType::float16}) {
    if (lower == dtype_name(dtype)) return dtype;
  }
  lines.fail_here("unknown type ", in_quotes(word),
                  "; expected char, uchar, short, ushort, int, uint, float or double");
}

Encoding parse_format_line(Lines& lines) {
  const std::string name = lower_case(lines.word());
  const auto index = std::ranges::find(ply_format_names, name) - ply_format_names.begin();
  if (index < std::ssize(ply_format_names)) return static_cast<Encoding>(index);
  lines.fail_here("unknown format ", in_quotes(name),
                  "; expected ascii, binary_little_endian or binary_big_endian");
}

PlyElement parse_element(Lines& lines, std::vector<std::string>& warnings) {
  PlyElement element;
  element.name = lines.word();
  if (!parse_number(lines.line(), DType::int64, &element.count) ||
      (element.count < 0 && is_vertex(element))) {
    lines.fail_here("expected the number of ", in_quotes(element.name), " elements, but found ",
                    in_quotes(lines.line()));
  }
  if (element.count < 0) {
    warnings.push_back(join_text("the header declares ", element.count, " ",
                                 in_quotes(element.name), " elements; read none"));
    element.count = 0;
  }
  return element;
}

PlyProperty parse_property(Lines& lines, PlyHeader& header) {
  PlyProperty property;
  std::string_view type = lines.word();
  if (lower_case(type) == "list") {
    property.length_dtype = parse_type(lines, lines.word());
    if (!is_integer(*property.length_dtype)) {
      lines.fail_here("a list's length must be an integer, not ", *property.length_dtype);
    }
    type = lines.word();
  }
  property.dtype = parse_type(lines, type);
  // Some writers leave spaces in names.
  property.name = decode_name(lines.line(), header.elements.back().properties, header.warnings);
  if (property.name.empty()) lines.fail_here("the property has no name");
  return property;
}

/// The first `vertex` element with properties holds the points, as it does for other readers.
void rename_repeated_vertices(PlyHeader& header) {
  if (std::ranges::count_if(header.elements, is_vertex) < 2) return;
  header.warnings.emplace_back(
      "the header repeats the element 'vertex'; read the points of the first");
  bool is_found = false;
  for (PlyElement& element : header.elements) {
    if (!is_vertex(element)) continue;
    if (is_found || element.properties.empty()) element.name += "_repeated";
    is_found |= !element.properties.empty();
  }
}

}  // namespace

bool is_ply(std::string_view bytes) {
  Lines lines(bytes.substr(0, 256));
  return lines.next() && lower_case(lines.line()) == "ply";
}

bool is_vertex(const PlyElement& element) { return lower_case(element.name) == "vertex"; }

PlyHeader parse_ply_header(Lines& lines) {
  PlyHeader header;
  bool has_format = false;
  lines.next();
  while (lines.next()) {
    check_header_lines(lines.number());
    const std::string_view word = lines.word();
    const std::string keyword = lower_case(word);
    if (keyword == "end_header") {
      if (!has_format) lines.fail_here("the header has no 'format' line");
      if (!lines.line().empty()) lines.fail_here("'end_header' must end its line");
      rename_repeated_vertices(header);
      return header;
    }
    if (lines.rest().empty()) break;
    if (keyword == "format") {
      header.encoding = parse_format_line(lines);
      has_format = true;
    } else if (keyword == "comment" || keyword == "obj_info") {
      header.comments.push_back(as_utf8(lines.line()));
    } else if (keyword == "element") {
      header.elements.push_back(parse_element(lines, header.warnings));
    } else if (keyword == "property") {
      if (header.elements.empty()) lines.fail_here("a property comes before any element");
      header.elements.back().properties.push_back(parse_property(lines, header));
      check_field_count(std::ssize(header.elements.back().properties));
    } else {
      lines.fail_here("found ", in_quotes(word),
                      " in the header; expected format, comment, element, property or end_header");
    }
  }
  fail(ErrorKind::file, "it is truncated: the header has no 'end_header' line");
}

std::string_view ply_type_name(DType dtype) {
  for (const auto& [name, standard] : standard_types) {
    if (standard == dtype) return name;
  }
  return dtype_name(dtype);
}

}  // namespace pumice::detail
