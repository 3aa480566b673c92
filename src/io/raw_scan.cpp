// KITTI and nuScenes scans: rows of float32 with no header, so the row length has to be inferred.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::array<std::string_view, 5> field_names{"x", "y", "z", "intensity", "ring"};
constexpr int kitti_columns = 4;
constexpr int nuscenes_columns = 5;

/// Other data read as float32 has exponents all over the range. The largest floats are left out,
/// since some drivers mark a missing return with them.
bool are_plausible(std::span<const float> values) {
  const auto wild = std::ranges::count_if(
      values, [](float value) { return std::abs(value) > 1e12F && std::abs(value) < 3e38F; });
  return wild <= std::ssize(values) / 20;
}

/// Whether every fifth value is a beam's number, while most of the values before those are not.
bool has_ring_column(std::span<const float> values) {
  const auto is_ring = [](float value) {
    return value >= 0 && value < 256 && value == std::floor(value);
  };
  const std::size_t rows = values.size() / nuscenes_columns;
  std::size_t whole_x = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    if (!is_ring(values[row * nuscenes_columns + 4])) return false;
    whole_x += is_ring(values[row * nuscenes_columns]) ? 1 : 0;
  }
  return rows >= 4 && whole_x < rows / 2;
}

/// How much values differ from those `lag` places later. It is least at the true row length, where
/// each is compared with its own column. The root keeps outliers from deciding.
double roughness(std::span<const float> values, int lag) {
  double sum = 0;
  for (std::size_t i = lag; i < values.size(); ++i) {
    const float difference = std::abs(values[i] - values[i - lag]);
    if (difference < 1e12F) sum += std::sqrt(difference);
  }
  return sum;
}

/// The content overrules the name only where it is clear.
int infer_columns(std::span<const float> values, int named) {
  if (has_ring_column(values)) return nuscenes_columns;
  if (values.size() < 400) return named;
  int best = named;
  double least = 0.8 * roughness(values, named);
  for (int columns = 3; columns <= 7; ++columns) {
    const double candidate = roughness(values, columns);
    if (candidate < least) {
      best = columns;
      least = candidate;
    }
  }
  return best;
}

}  // namespace

template <int Columns>
PointCloud parse_raw_scan(std::string_view bytes, const ReadOptions& options, Pieces* pieces) {
  constexpr std::int64_t most_sampled = 1 << 15;
  const std::int64_t size = std::ssize(bytes);
  std::vector<float> sample(std::min(size / 4, most_sampled));
  const char* first = bytes.data();
  unpack(first, std::ssize(sample), 4, {}, sample.data());
  if (!are_plausible(sample)) {
    fail(ErrorKind::file, "it does not hold float32 points, as a KITTI or nuScenes .bin does; ",
         "save other data as .npy or PLY");
  }
  const bool is_told = !options.columns.empty();
  const int columns =
      is_told ? static_cast<int>(options.columns.size()) : infer_columns(sample, Columns);
  if (!is_told && columns != kitti_columns && columns != nuscenes_columns) {
    fail(ErrorKind::file, "it seems to hold ", columns, " values for each point, not KITTI's 4 or ",
         "nuScenes' 5; name them with the option 'columns'");
  }
  const int row_bytes = 4 * columns;
  if (size % row_bytes != 0) {
    fail(ErrorKind::file, "it is truncated, or not a scan: ", size,
         " bytes are not a whole number of ", row_bytes, "-byte points");
  }

  const bool is_nuscenes =
      columns == nuscenes_columns && (Columns == nuscenes_columns || has_ring_column(sample));
  return read_runs(pieces, size / row_bytes, row_bytes, [&](std::int64_t row, std::int64_t rows) {
    PointCloud cloud;
    for (int column = 0; column < columns; ++column) {
      cloud.add(is_nuscenes ? std::string(field_names[column]) : column_name(column),
                unpack_column(first + row * row_bytes + 4 * column, rows, row_bytes, {}));
    }
    cloud.metadata().format = columns == kitti_columns ? "KITTI .bin"
                              : is_nuscenes            ? "nuScenes .bin"
                                                       : "raw float32";
    return rename_columns(cloud, options.columns);
  });
}

template <int Columns>
void write_raw_scan(const PointCloud& cloud, CloudOutput& output) {
  std::vector<Field> others = cloud.fields();
  std::vector<Tensor> columns;
  for (const std::string_view name : std::span(field_names).first(Columns)) {
    const Field* field = cloud.find(name);
    if (field == nullptr) {
      columns.push_back(zeros({cloud.size()}));
      output.warnings.push_back(join_text("wrote zeros for '", name, "', which the cloud lacks"));
      continue;
    }
    std::erase_if(others, [&](const Field& other) { return other.name == field->name; });
    columns.push_back(field->values.astype(DType::float32));
    if (const double change = largest_change(field->values, columns.back()); change > 0) {
      output.warnings.push_back(join_text("rounded ", in_quotes(field->name), " from ",
                                          field->values.dtype(), " to float32, by up to ", change,
                                          "; .ply and .npy keep it"));
    }
  }
  if (!others.empty()) {
    output.warnings.push_back(join_text("left out ", list_names(others), ": this format has ",
                                        columns.size(), " fields; .ply and .npy keep all"));
  }
  write_records(output.file, columns);
}

template Reader parse_raw_scan<kitti_columns>;
template Reader parse_raw_scan<nuscenes_columns>;
template Writer write_raw_scan<kitti_columns>;
template Writer write_raw_scan<nuscenes_columns>;

}  // namespace pumice::detail
