#include <algorithm>
#include <map>

#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/numbers.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// PLY has no 64-bit integers. The first of these types that keeps every value replaces them.
constexpr std::array substitutes{DType::int32, DType::uint32, DType::float64};

std::string rounding_warning(const Field& field, double change) {
  return join_text("rounded ", in_quotes(field.name), " to float64, by up to ", change,
                   ", since PLY has no ", field.values.dtype(), "; .npy keeps it");
}

/// The field in a standard PLY type: one that keeps every value, if there is one.
Tensor property_values(const Field& field, WriteWarnings& warnings) {
  const DType dtype = field.values.dtype();
  if (!ply_type_name(dtype).empty()) return field.values;
  if (dtype == DType::bool_) return field.values.astype(DType::uint8);
  if (is_floating(dtype)) return field.values.astype(DType::float32);
  Tensor values;
  double change = 0;
  for (const DType candidate : substitutes) {
    values = field.values.astype(candidate);
    change = largest_change(field.values, values);
    if (change == 0) return values;
  }
  warnings.push_back(rounding_warning(field, change));
  return values;
}

/// Writes value by value, for what `write_records` cannot: text, swapped bytes and lists.
class RowWriter {
 public:
  RowWriter(OutputFile& file, Encoding encoding) : file_(file), encoding_(encoding) {}

  /// Each row has a value from each column, and then one of the element's kept rows.
  void write(const std::vector<Tensor>& columns, const PlyElement& element) {
    const char* kept = element.kept_rows.data();
    for (std::int64_t row = 0; row < element.count; ++row) {
      for (const Tensor& column : columns) put(column.dtype(), element_at(column, row));
      for (const PlyProperty& property : element.properties) {
        std::uint64_t count = 1;
        if (property.length_dtype) {
          std::memcpy(&count, kept, itemsize(*property.length_dtype));
          kept = put(*property.length_dtype, kept);
        }
        for (; count > 0; --count) kept = put(property.dtype, kept);
      }
      if (encoding_ == Encoding::ascii) chunk_.back() = '\n';
      if (chunk_.size() >= 1 << 18 || row + 1 == element.count) {
        file_.write(chunk_);
        chunk_.clear();
      }
    }
  }

 private:
  /// Returns the end of the value.
  const char* put(DType dtype, const char* value) {
    const int size = itemsize(dtype);
    if (encoding_ == Encoding::ascii) {
      append_number(chunk_, dtype, value);
      chunk_ += ' ';
    } else {
      chunk_.append(value, size);
      if (encoding_ == Encoding::big_endian) std::reverse(chunk_.end() - size, chunk_.end());
    }
    return value + size;
  }

  OutputFile& file_;
  Encoding encoding_;
  std::string chunk_;
};

std::string_view type_name(DType dtype) {
  return ply_type_name(dtype).empty() ? dtype_name(dtype) : ply_type_name(dtype);
}

std::string property_lines(const PlyElement& element) {
  std::string lines;
  for (const PlyProperty& property : element.properties) {
    lines += "property ";
    if (property.length_dtype) lines += join_text("list ", type_name(*property.length_dtype), " ");
    lines += join_text(type_name(property.dtype), " ", header_word(property.name), "\n");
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

  std::string header = join_text("ply\nformat ",
                                 encoding == Encoding::ascii        ? "ascii"
                                 : encoding == Encoding::big_endian ? "binary_big_endian"
                                                                    : "binary_little_endian",
                                 " 1.0\n", comment_lines(cloud, "comment ", warnings));
  header += "element vertex " + std::to_string(total_points) + "\n";
  const std::vector<std::string> names = header_names(cloud, header_word, "PLY", warnings);
  std::vector<Tensor> columns;
  for (std::size_t i = 0; i < names.size(); ++i) {
    columns.push_back(property_values(cloud.fields()[i], warnings));
    header += join_text("property ", type_name(columns[i].dtype()), " ", names[i], "\n");
  }
  header += property_lines(*vertices);
  for (const PlyElement* element : others) {
    header += "element " + header_word(element->name) + " " + std::to_string(element->count) + "\n";
    header += property_lines(*element);
  }
  if (written_points == 0) file.write(header + "end_header\n");

  RowWriter rows(file, encoding);
  if (encoding == Encoding::binary && vertices->properties.empty()) {
    write_records(file, columns);
  } else {
    rows.write(columns, *vertices);
  }
  if (written_points + cloud.size() < total_points) return;
  for (const PlyElement* element : others) rows.write({}, *element);
}

void write_ply_stream(const PiecewiseCloud& cloud, CloudOutput& output) {
  // For each 64-bit integer field, the most that each substitute changes a value. That depends on
  // every piece, so a cloud with such fields is written in a second pass.
  std::map<std::string, std::array<double, substitutes.size()>> changes;
  cloud.for_each([&](const PointCloud& piece) {
    for (const auto& [name, values] : piece.fields()) {
      if (!is_integer(values.dtype()) || itemsize(values.dtype()) < 8) continue;
      for (std::size_t i = 0; i < substitutes.size(); ++i) {
        double& change = changes[name][i];
        change = std::max(change, largest_change(values, values.astype(substitutes[i])));
      }
    }
    if (changes.empty()) write_piece(piece, output);
  });
  if (changes.empty()) return;
  cloud.for_each([&](const PointCloud& piece) {
    WriteWarnings roundings;
    const auto substituted = [&](const Field& field) {
      if (!changes.contains(field.name)) return field.values;
      const auto& change = changes.at(field.name);
      const auto exact = std::ranges::find(change, 0) - change.begin();
      if (exact < std::ssize(change)) return field.values.astype(substitutes[exact]);
      roundings.push_back(rounding_warning(field, change.back()));
      return field.values.astype(substitutes.back());
    };
    write_piece(map_fields(piece, substituted), output);
    output.warnings.insert(output.warnings.end(), roundings.begin(), roundings.end());
  });
}

}  // namespace pumice::detail
