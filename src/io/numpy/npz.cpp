// A .npz file is a ZIP archive of .npy files, stored or deflated. One array holds the points; the
// others with as many rows add fields.

#include <algorithm>

#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/numpy/npy_header.hpp"
#include "io/numpy/zip.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

struct Array {
  std::string name;
  ZipMember member;
  /// Empty unless it is a plain array of numbers.
  Shape shape{};
  bool is_structured = false;
};

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, lower_case(name)) > 0;
}

/// Unpacks only their headers, since an archive may hold far more than the cloud.
std::vector<Array> list_arrays(std::string_view bytes, CloudMetadata& metadata) {
  std::vector<Array> arrays;
  for (const ZipMember& member : list_zip(bytes)) {
    if (!member.name.ends_with(".npy") || member.name == ".npy") {
      metadata.omitted.push_back("member " + in_quotes(member.name));
      continue;
    }
    Array array{member.name.substr(0, member.name.size() - 4), member};
    const std::string front = unzip_start(member, npy_front_bytes(unzip_start(member, 12)));
    // Archives often carry pickled settings beside the numbers.
    if (front.substr(0, 64).find("'descr': '|O'") == std::string::npos) {
      const NpyLayout layout = parse_npy_front(front);
      array.is_structured = layout.is_structured;
      if (!layout.is_structured && layout.members[0].type) array.shape = layout.shape;
    }
    arrays.push_back(std::move(array));
  }
  if (arrays.empty()) {
    fail(ErrorKind::file, "it is a ZIP archive without NumPy arrays; unpack it, or if it is a ",
         "spreadsheet, save it as CSV");
  }
  return arrays;
}

/// Null if x, y and z are arrays of their own.
const Array* find_points(const std::vector<Array>& arrays) {
  std::vector<const Array*> candidates;
  std::vector<Field> names;
  for (const Array& array : arrays) {
    names.push_back({array.name, {}});
    if (!array.is_structured && (array.shape.size() != 2 || array.shape[1] < 3)) continue;
    if (is_one_of(array.name,
                  {"points", "xyz", "positions", "pos", "coord", "coords", "vertices"})) {
      return &array;
    }
    candidates.push_back(&array);
  }
  const auto is_x = [](const Array& a) { return is_one_of(a.name, {"x"}) && a.shape.size() == 1; };
  if (std::ranges::any_of(arrays, is_x)) return nullptr;
  if (candidates.size() == 1) return candidates[0];
  fail(ErrorKind::file, "cannot tell which of its arrays holds the points: ", list_names(names),
       "; save one of shape [N, 3] under the name 'points'");
}

std::vector<std::string> field_names(const Array& array) {
  const std::int64_t columns = array.shape.size() == 2 ? array.shape[1] : 1;
  if (columns == 1) return {array.name};
  if (columns == 3 && is_one_of(array.name, {"rgb", "color", "colors", "colour", "colours"})) {
    return {"red", "green", "blue"};
  }
  if (columns == 3 && is_one_of(array.name, {"normal", "normals"})) return {"nx", "ny", "nz"};
  check_field_count(columns);
  std::vector<std::string> names;
  names.reserve(columns);
  for (std::int64_t i = 0; i < columns; ++i) names.push_back(join_text(array.name, '_', i));
  return names;
}

}  // namespace

bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

PointCloud parse_npz(std::string_view bytes, const ReadOptions& options, Pieces* pieces) {
  auto unpacked_bytes = static_cast<double>(bytes.size());
  for (const ZipMember& member : list_zip(bytes)) unpacked_bytes += member.size;
  if (pieces != nullptr) pieces->require(unpacked_bytes, "an .npz archive");
  CloudMetadata metadata{.format = "NumPy archive"};
  const std::vector<Array> arrays = list_arrays(bytes, metadata);
  const Array* points = find_points(arrays);
  if (points == nullptr && !options.columns.empty()) {
    fail(ErrorKind::file, "it names its own fields; leave out the option 'columns'");
  }
  PointCloud cloud =
      points != nullptr ? parse_npy_cloud(unzip(points->member), options, nullptr) : PointCloud();
  std::int64_t rows = cloud.size();
  for (const Array& array : arrays) {
    if (points == nullptr && is_one_of(array.name, {"x"}) && !array.shape.empty()) {
      rows = array.shape[0];
    }
  }
  for (const Array& array : arrays) {
    if (&array == points) continue;
    if (array.shape.empty() || array.shape.size() > 2 || array.shape[0] != rows) {
      metadata.omitted.push_back("array " + in_quotes(array.name));
      continue;
    }
    const std::vector<std::string> names = field_names(array);
    const Tensor table = reshape(parse_npy_array(unzip(array.member)), {rows, std::ssize(names)});
    for (std::int64_t i = 0; i < std::ssize(names); ++i) {
      const bool is_taken = std::ranges::count(cloud.fields(), names[i], &Field::name) > 0;
      cloud.add(is_taken ? names[i] + "_array" : names[i], select(table, 1, i));
    }
  }
  const std::vector<std::string>& inner = cloud.metadata().omitted;
  metadata.omitted.insert(metadata.omitted.end(), inner.begin(), inner.end());
  cloud.metadata() = metadata;
  return cloud;
}

}  // namespace pumice::detail
