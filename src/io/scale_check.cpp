#include "io/scale_check.hpp"

#include <algorithm>
#include <cmath>

#include "io/format_table.hpp"
#include "io/table/names.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

int divisor(DType dtype) {
  return dtype == DType::uint8 ? UINT8_MAX : dtype == DType::uint16 ? UINT16_MAX : 1;
}

bool is_text(const Codec& codec) { return codec.read == parse_table; }

}  // namespace

void ScaleCheck::add(const PointCloud& piece) {
  // LAS has scales of its own, and NumPy has every dtype.
  if (codec_.holds(Holds::las_header) || codec_.format == CloudFormat::npy) return;
  const bool keeps_names = codec_.holds(Holds::any_field);
  const auto note = [&](const Field& field, const std::string& usual_name) -> Column& {
    const std::string lower = lower_case(field.name);
    const bool is_lower_taken = std::ranges::count(piece.fields(), lower, &Field::name) > 0;
    Column& column = columns_[field.name];
    column.dtype = field.values.dtype();
    column.read_name = !keeps_names ? usual_name : is_lower_taken ? field.name : lower;
    column.largest = is_text(codec_)
                         ? std::max(column.largest, largest_count(field.values.to_vector<double>()))
                         : HUGE_VAL;
    return column;
  };
  if (const Field* field = piece.find("intensity")) {
    note(*field, "intensity").is_seen_by_models = true;
  }
  // The other formats keep a colour as it is, or say that they leave it out.
  if (!keeps_names) return;
  for (const char* name : {"red", "green", "blue"}) {
    if (const Field* field = piece.find(name)) note(*field, name).is_seen_by_models = true;
  }
  for (const Field& field : piece.fields()) {
    if (is_color(lower_case(field.name))) note(field, field.name);
  }
}

DType ScaleCheck::dtype_read_back(const Column& column) const {
  const DType dtype = column.dtype == DType::bool_ ? DType::uint8 : column.dtype;
  if (!is_text(codec_)) {
    const bool is_kept =
        codec_.holds(dtype == DType::uint8 ? Holds::uint8_intensity : Holds::uint16_intensity);
    return is_kept ? dtype : DType::float32;
  }
  double largest = column.largest;
  for (const auto& [name, other] : columns_) {
    if (is_color(column.read_name) && is_color(other.read_name)) {
      largest = std::max(largest, other.largest);
    }
  }
  return scaled_dtype(column.read_name, !is_floating(dtype), largest).value_or(DType::float64);
}

void ScaleCheck::add_warnings(WriteWarnings& warnings) const {
  for (const auto& [name, column] : columns_) {
    const int before = divisor(column.dtype);
    const int after = divisor(dtype_read_back(column));
    if (!column.is_seen_by_models || column.largest == 0 || before == after) continue;
    warnings.push_back(join_text("left out that ", in_quotes(name), " is ", column.dtype,
                                 ", so models will scale it differently, dividing by ", after,
                                 " instead of ", before, "; ",
                                 column.dtype == DType::bool_ ? ".npy" : ".ply", " keeps that"));
  }
}

}  // namespace pumice::detail
