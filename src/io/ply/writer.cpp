#include <algorithm>
#include <map>

#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// PLY has no 64-bit integers. The first of these types that keeps every value replaces them.
constexpr std::array substitutes{DType::int32, DType::uint32, DType::float64};

bool needs_substitute(const Field& field) {
  return is_integer(field.values.dtype()) && itemsize(field.values.dtype()) == 8;
}

double change_as(const Field& field, DType dtype) {
  return largest_change(field.values, field.values.astype(dtype));
}

/// The field in a standard PLY type. `change(field, dtype)` is the most that a substitute changes
/// any of the field's values.
template <class Change>
Tensor property_values(const Field& field, const Change& change, WriteWarnings& warnings) {
  if (!needs_substitute(field)) return in_portable_dtype(field.values);
  double largest = 0;
  for (const DType dtype : substitutes) {
    largest = change(field, dtype);
    if (largest == 0) return field.values.astype(dtype);
  }
  warnings.push_back(join_text("rounded ", in_quotes(field.name), " to float64, by up to ", largest,
                               ", since PLY has no ", field.values.dtype(), "; .npy keeps it"));
  return field.values.astype(substitutes.back());
}

/// Each row has a value from each column, and then one of the element's kept rows.
void write_element(const std::vector<Tensor>& columns, const PlyElement& element,
                   CloudOutput& output) {
  const char* kept = element.kept_rows.data();
  write_values(output.file, element.count, output.encoding, ' ', [&](auto row, const auto& put) {
    for (const Tensor& column : columns) put(column.dtype(), element_at(column, row));
    for (const PlyProperty& property : element.properties) {
      std::uint64_t count = 1;
      if (property.length_dtype) {
        std::memcpy(&count, kept, itemsize(*property.length_dtype));
        kept = put(*property.length_dtype, kept);
      }
      for (; count > 0; --count) kept = put(property.dtype, kept);
    }
  });
}

std::string property_lines(const PlyElement& element) {
  std::string lines;
  for (const PlyProperty& property : element.properties) {
    lines += "property ";
    if (property.length_dtype) {
      lines += join_text("list ", ply_type_name(*property.length_dtype), " ");
    }
    lines += join_text(ply_type_name(property.dtype), " ", header_word(property.name), "\n");
  }
  return lines;
}

}  // namespace

void write_ply(const PointCloud& cloud, CloudOutput& output) {
  auto& [file, codec, encoding, total_points, written_points, warnings] = output;
  const PlyElement plain_vertices{"vertex", cloud.size(), {}, {}};
  const PlyElement* vertices = &plain_vertices;
  std::vector<const PlyElement*> others;
  if (const SourceDetails* details = details_in_step(cloud, total_points)) {
    for (const PlyElement& element : details->ply_elements) {
      if (is_vertex(element)) {
        vertices = &element;
      } else {
        others.push_back(&element);
      }
    }
  }

  std::string header = join_text("ply\nformat ", ply_format_names[static_cast<int>(encoding)],
                                 " 1.0\n", comment_lines(cloud, "comment ", warnings));
  header += "element vertex " + std::to_string(total_points) + "\n";
  const std::vector<std::string> names = header_names(cloud, header_word, "PLY", warnings);
  std::vector<Tensor> columns;
  for (std::size_t i = 0; i < names.size(); ++i) {
    columns.push_back(property_values(cloud.fields()[i], change_as, warnings));
    header += join_text("property ", ply_type_name(columns[i].dtype()), " ", names[i], "\n");
  }
  header += property_lines(*vertices);
  for (const PlyElement* element : others) {
    header += "element " + header_word(element->name) + " " + std::to_string(element->count) + "\n";
    header += property_lines(*element);
  }
  if (written_points == 0) file.write(header + "end_header\n");

  if (encoding == Encoding::binary && vertices->properties.empty()) {
    write_records(file, columns);
  } else {
    write_element(columns, *vertices, output);
  }
  if (written_points + cloud.size() < total_points) return;
  for (const PlyElement* element : others) write_element({}, *element, output);
}

void write_ply_stream(const PiecewiseCloud& cloud, CloudOutput& output) {
  // For each 64-bit integer field, the most that each substitute changes a value. That depends on
  // every piece, so a cloud with such fields is written in a second pass.
  std::map<std::pair<std::string, DType>, double> changes;
  cloud.for_each([&](const PointCloud& piece) {
    for (const Field& field : piece.fields()) {
      if (!needs_substitute(field)) continue;
      for (const DType dtype : substitutes) {
        double& change = changes[{field.name, dtype}];
        change = std::max(change, change_as(field, dtype));
      }
    }
    if (changes.empty()) write_piece(piece, output);
  });
  if (changes.empty()) return;
  const auto change = [&](const Field& f, DType dtype) { return changes.at({f.name, dtype}); };
  cloud.for_each([&](const PointCloud& piece) {
    WriteWarnings roundings;
    const auto substituted = [&](const Field& f) { return property_values(f, change, roundings); };
    write_piece(map_fields(piece, substituted), output);
    output.warnings.insert(output.warnings.end(), roundings.begin(), roundings.end());
  });
}

}  // namespace pumice::detail
