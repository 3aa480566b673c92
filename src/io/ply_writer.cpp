#include <algorithm>
#include <set>

#include "io/codecs.hpp"
#include "io/ply_header.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// Other readers take printable ASCII only, and some stop at `end_header` anywhere in a line.
std::string header_text(std::string_view text) {
  std::string result;
  for (const char byte : text) {
    result += byte >= ' ' && byte <= '~' ? std::string(1, byte) : escaped_byte(byte);
  }
  for (std::size_t at = 0; (at = result.find("end_header", at)) != std::string::npos;) {
    result[at + 3] = '-';
  }
  return result;
}

/// One word for each field. A name that is already such a word is kept.
std::vector<std::string> property_names(const PointCloud& cloud, Losses& losses) {
  std::set<std::string> taken;
  for (const Field& field : cloud.fields()) taken.insert(field.name);
  std::vector<std::string> names;
  for (const Field& field : cloud.fields()) {
    std::string word = field.name;
    std::ranges::replace(word, ' ', '_');
    word = header_text(word);
    std::string name = word;
    if (name != field.name) {
      for (int copy = 2; !taken.insert(name).second; ++copy) name = join_text(word, '_', copy);
      losses.push_back(join_text("renamed ", in_quotes(field.name), " to ", in_quotes(name),
                                 ", which a PLY header can hold"));
    }
    names.push_back(name);
  }
  return names;
}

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
  losses.push_back(join_text("rounded ", in_quotes(field.name), " to float64, by up to ", change,
                             ", since PLY has no ", dtype, "; .npy keeps it"));
  return values;
}

}  // namespace

void write_ply(OutputFile& file, const PointCloud& cloud, Losses& losses) {
  std::string header = "ply\nformat binary_little_endian 1.0\n";
  bool has_escapes = false;
  for (const std::string& comment : cloud.metadata().comments) {
    const std::string text = header_text(comment);
    has_escapes |= text != comment;
    header += "comment " + text + "\n";
  }
  if (has_escapes) losses.emplace_back("escaped text in comments that a PLY header cannot hold");

  header += "element vertex " + std::to_string(cloud.size()) + "\n";
  const std::vector<std::string> names = property_names(cloud, losses);
  std::vector<Tensor> columns;
  for (std::size_t i = 0; i < names.size(); ++i) {
    columns.push_back(property_values(cloud.fields()[i], losses));
    header += join_text("property ", ply_type_name(columns[i].dtype()), " ", names[i], "\n");
  }
  file.write(header + "end_header\n");
  write_records(file, columns);
}

}  // namespace pumice::detail
