#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/records.hpp"
#include "io/table/cells.hpp"
#include "io/table/names.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// Text has no types and is read as float64, so a narrower float needs all the digits of its value.
Tensor widened(const Field& field) {
  return is_floating(field.values.dtype()) ? field.values.astype(DType::float64) : field.values;
}

/// A name that stays one cell of text, whichever delimiter a spreadsheet splits at.
std::string cell_name(std::string_view name, bool allows_spaces) {
  std::string cell = as_utf8(name);
  const std::size_t width = no_break_space.size();
  if (cell.starts_with(no_break_space)) cell.replace(0, width, "_");
  if (cell.ends_with(no_break_space)) cell.replace(cell.size() - width, width, "_");
  for (std::size_t i = 0; i < cell.size(); ++i) {
    const bool is_edge = i == 0 || i + 1 == cell.size();
    const bool starts_formula = i > 0 && cell[i - 1] == ' ' && is_formula(cell.substr(i, 1));
    if (static_cast<unsigned char>(cell[i]) < ' ' ||
        std::string_view(",;|\"").find(cell[i]) != std::string::npos ||
        (cell[i] == ' ' && (is_edge || !allows_spaces)) || starts_formula) {
      cell[i] = '_';
    }
  }
  if (is_formula(cell)) return "'" + cell;
  // Each of these would be read as something other than a name.
  const bool is_special = cell == "_" || cell.find_first_of("(['") == 0 ||
                          parse_cell(cell, '.').is_number() || parse_cell(cell, ',').is_number();
  return is_special ? "field_" + cell : cell;
}

}  // namespace

/// The position comes first, since most readers of text expect it there.
template <char Delimiter>
void write_table(const PointCloud& cloud, CloudOutput& output) {
  constexpr bool is_csv = Delimiter == ',';
  const std::vector<std::string> names = header_names(
      cloud, [&](std::string_view name) { return cell_name(name, is_csv); }, "text",
      output.warnings);
  std::string header = is_csv ? "x,y,z" : "# x y z";
  std::vector<Tensor> columns;
  for (const char* axis : {"x", "y", "z"}) columns.push_back(widened(*cloud.find(axis)));
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == "x" || names[i] == "y" || names[i] == "z") continue;
    header += Delimiter + names[i];
    columns.push_back(widened(cloud.fields()[i]));
  }
  if (output.written_points == 0 && (is_csv || columns.size() > 3))
    output.file.write(header + "\n");
  write_text_rows(output.file, columns, Delimiter);
}

template Writer write_table<','>;
template Writer write_table<' '>;

void write_pts(const PointCloud& cloud, CloudOutput& output) {
  std::vector<const char*> names{"x", "y", "z"};
  if (cloud.find("intensity") != nullptr) names.push_back("intensity");
  const auto is_byte = [&](const char* name) {
    return cloud.find(name) != nullptr && cloud.at(name).dtype() == DType::uint8;
  };
  if (is_byte("red") && is_byte("green") && is_byte("blue")) {
    names.insert(names.end(), {"red", "green", "blue"});
  }
  std::vector<Field> others = cloud.fields();
  std::vector<Tensor> columns;
  for (const char* name : names) {
    const Field& field = *cloud.find(name);
    columns.push_back(widened(field));
    std::erase_if(others, [&](const Field& other) { return other.name == field.name; });
  }
  if (!others.empty()) {
    output.warnings.push_back("left out " + list_names(others) +
                              ": PTS holds intensity and 8-bit colour only; .csv keeps all");
  }
  output.file.write(std::to_string(cloud.size()) + "\n");
  write_text_rows(output.file, columns, ' ');
}

}  // namespace pumice::detail
