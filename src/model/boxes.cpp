#include <pumice/boxes.hpp>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include <nlohmann/json.hpp>
#include <pumice/io/output_file.hpp>

#include "core/fail.hpp"
#include "io/numbers.hpp"
#include "io/table/names.hpp"
#include "io/text.hpp"

namespace pumice {
namespace {

/// How a format spells the values that are not plain numbers.
struct Spelling {
  std::string (*text)(const std::string&);
  std::string_view not_finite;
};

std::string csv_text(const std::string& text) {
  std::string cell;
  // A spreadsheet may split at a semicolon or a tab instead, whatever the quotes.
  bool starts_cell = true;
  for (const char& c : text) {
    if (starts_cell && detail::is_formula({&c, 1})) cell += '\'';
    cell += c == '"' ? "\"\"" : std::string(1, c);
    starts_cell =
        c == ';' || static_cast<unsigned char>(c) < ' ' || (starts_cell && (c == ' ' || c == '"'));
  }
  const bool is_plain = cell.find_first_of(",;\"\t\r\n") == std::string::npos &&
                        !cell.starts_with(' ') && !cell.ends_with(' ');
  return is_plain ? cell : '"' + cell + '"';
}

std::string json_text(const std::string& text) { return nlohmann::json(text).dump(); }

/// The name and the value of each of a box's columns.
class Columns {
 public:
  using Cells = std::vector<std::pair<std::string_view, std::string>>;

  Columns(const Boxes& boxes, Spelling spelling)
      : boxes_(boxes),
        spelling_(spelling),
        has_batches_(
            std::ranges::any_of(boxes.rows, [](const Box& box) { return box.batch != 0; })) {}

  Cells of(const Box& box) const {
    Cells cells{{"x", number(box.x)},
                {"y", number(box.y)},
                {"z", number(box.z)},
                {"length", number(box.length)},
                {"width", number(box.width)},
                {"height", number(box.height)},
                {"yaw", number(box.yaw)},
                {"score", number(box.score)},
                {"class", spelling_.text(detail::name_of_class(boxes_, box.class_index))}};
    if (boxes_.has_velocity)
      cells.insert(cells.end(), {{"vx", number(box.vx)}, {"vy", number(box.vy)}});
    if (has_batches_) cells.emplace_back("batch", std::to_string(box.batch));
    return cells;
  }

 private:
  std::string number(float value) const {
    if (!std::isfinite(value) && !spelling_.not_finite.empty())
      return std::string(spelling_.not_finite);
    std::string text;
    detail::append_number(text, DType::float32, &value);
    return text;
  }

  const Boxes& boxes_;
  Spelling spelling_;
  bool has_batches_;
};

}  // namespace

std::string detail::name_of_class(const Boxes& boxes, std::int32_t index) {
  const bool is_named = index >= 0 && index < std::ssize(boxes.class_names);
  return is_named ? as_utf8(boxes.class_names[index]) : "class_" + std::to_string(index);
}

Boxes detail::read_boxes(const Tensor& table, const std::vector<std::string>& class_names) {
  constexpr std::int64_t columns_without_velocity = 10;
  const std::int64_t columns = table.ndim() == 2 ? table.shape(1) : 0;
  if (columns != columns_without_velocity && columns != columns_without_velocity + 2) {
    fail(ErrorKind::value, "the boxes have shape ", table.shape(), "; expected [boxes, 10 or 12]");
  }
  Boxes boxes{
      .rows = {}, .class_names = class_names, .has_velocity = columns > columns_without_velocity};
  const std::vector<float> values = table.to_vector<float>();
  for (const float* row = values.data(); row != values.data() + values.size(); row += columns) {
    const auto index_at = [&](int column, const char* what) {
      if (std::abs(row[column]) < 0x1p31F) return static_cast<std::int32_t>(row[column]);
      fail(ErrorKind::value, "box ", boxes.rows.size(), " has the ", what, " ", row[column],
           "; expected an index");
    };
    boxes.rows.push_back({.x = row[1],
                          .y = row[2],
                          .z = row[3],
                          .length = row[4],
                          .width = row[5],
                          .height = row[6],
                          .yaw = row[7],
                          .score = row[8],
                          .class_index = index_at(9, "class"),
                          .vx = boxes.has_velocity ? row[10] : 0,
                          .vy = boxes.has_velocity ? row[11] : 0,
                          .batch = index_at(0, "batch")});
  }
  return boxes;
}

void write_boxes_csv(OutputFile& file, const Boxes& boxes) {
  const Columns columns(boxes, {csv_text, {}});
  std::string text;
  for (const auto& [name, value] : columns.of({})) text.append(name) += ',';
  text.back() = '\n';
  for (const Box& box : boxes.rows) {
    for (const auto& [name, value] : columns.of(box)) text.append(value) += ',';
    text.back() = '\n';
  }
  file.write(text);
}

void write_boxes_json(OutputFile& file, const Boxes& boxes) {
  const Columns columns(boxes, {json_text, "null"});
  std::string text = "[";
  for (const Box& box : boxes.rows) {
    text += text.size() > 1 ? ",\n  {" : "\n  {";
    for (const auto& [name, value] : columns.of(box)) {
      text.append(text.back() == '{' ? "\"" : ", \"").append(name).append("\": ").append(value);
    }
    text += '}';
  }
  file.write(text + (boxes.rows.empty() ? "]\n" : "\n]\n"));
}

}  // namespace pumice
