#include <algorithm>

#include "io/codecs.hpp"
#include "io/header_text.hpp"
#include "io/numbers.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// The field in a standard PLY type: one that keeps every value, if there is one.
Tensor property_values(const Field& field, Losses& losses) {
  const DType dtype = field.values.dtype();
  if (!ply_type_name(dtype).empty()) return field.values;
  if (dtype == DType::bool_) return field.values.astype(DType::uint8);
  if (is_floating(dtype)) return field.values.astype(DType::float32);
  Tensor values;
  double change = 0;
  for (const DType candidate : {DType::int32, DType::uint32, DType::float64}) {
    values = field.values.astype(candidate);
    change = largest_change(field.values, values);
    if (change == 0) return values;
  }
  losses.push_back(ply_rounding_loss(field, change));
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

std::string ply_rounding_loss(const Field& field, double change) {
  return join_text("rounded ", in_quotes(field.name), " to float64, by up to ", change,
                   ", since PLY has no ", field.values.dtype(), "; .npy keeps it");
}

void write_ply(OutputFile& file, const PointCloud& cloud, Encoding encoding, const Portion& portion,
               Losses& losses) {
  const PlyElement plain_vertices{"vertex", cloud.size(), {}, {}};
  const PlyElement* vertices = &plain_vertices;
  std::vector<const PlyElement*> others;
  if (const SourceDetails* details = details_in_step(cloud, portion.points)) {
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
                                 " 1.0\n", comment_lines(cloud, "comment ", losses));
  header += "element vertex " + std::to_string(portion.points) + "\n";
  const std::vector<std::string> names = header_names(cloud, header_word, "PLY", losses);
  std::vector<Tensor> columns;
  for (std::size_t i = 0; i < names.size(); ++i) {
    columns.push_back(property_values(cloud.fields()[i], losses));
    header += join_text("property ", type_name(columns[i].dtype()), " ", names[i], "\n");
  }
  header += property_lines(*vertices);
  for (const PlyElement* element : others) {
    header += "element " + header_word(element->name) + " " + std::to_string(element->count) + "\n";
    header += property_lines(*element);
  }
  if (portion.is_first) file.write(header + "end_header\n");

  RowWriter rows(file, encoding);
  if (encoding == Encoding::binary && vertices->properties.empty()) {
    write_records(file, columns);
  } else {
    rows.write(columns, *vertices);
  }
  if (!portion.is_last) return;
  for (const PlyElement* element : others) rows.write({}, *element);
}

}  // namespace pumice::detail
