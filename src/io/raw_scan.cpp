// KITTI and nuScenes scans: rows of float32 with no header, so the row length has to be inferred.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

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

constexpr int most_columns = 32;

using Values = std::vector<float>;

/// Runs of values from all over the file, since it may start with missing returns. Each starts at
/// a multiple of `columns`.
std::vector<Values> take_samples(std::string_view bytes, int columns, Pieces* pieces) {
  constexpr std::int64_t runs = 4;
  constexpr std::int64_t run_values = 1500;
  const std::int64_t values = std::ssize(bytes) / 4;
  const bool is_small = values <= runs * run_values;
  std::vector<Values> samples;
  for (std::int64_t run = 0; run < (is_small ? 1 : runs); ++run) {
    const std::string_view rest = bytes.substr(values / runs * run / columns * columns * 4);
    Values& sample = samples.emplace_back(is_small ? values : run_values);
    const char* first = rest.data();
    unpack(first, std::ssize(sample), 4, {}, sample.data());
    if (pieces != nullptr) pieces->passed(rest);
  }
  return samples;
}

/// The share of one column's values that pass the test.
template <class Test>
double share_of(const std::vector<Values>& samples, int column, int columns, const Test& test) {
  double passed = 0;
  double all = 0;
  for (const Values& values : samples) {
    for (std::size_t i = column; i < values.size(); i += columns, ++all) {
      passed += test(values[i]) ? 1 : 0;
    }
  }
  return passed / std::max(all, 1.0);
}

/// Other data read as float32 has exponents all over the range, and integers become subnormal. The
/// largest floats are left out, since some drivers mark a missing return with them.
bool is_wild(float value) {
  return (std::abs(value) > 1e12F && std::abs(value) < 3e38F) ||
         std::fpclassify(value) == FP_SUBNORMAL;
}

constexpr double most_wild_share = 0.05;

/// Whether every fifth value is a beam's number, while most of the values before those are not.
bool has_ring_column(const std::vector<Values>& samples) {
  const auto is_ring = [](float value) {
    return value >= 0 && value < 256 && value == std::floor(value);
  };
  return std::ssize(samples[0]) / nuscenes_columns >= 4 &&
         share_of(samples, 4, nuscenes_columns, is_ring) == 1 &&
         share_of(samples, 0, nuscenes_columns, is_ring) < 0.5;
}

/// How much values differ from those some places later. It is least at the true row length and its
/// multiples, where each is compared with its own column.
class Roughness {
 public:
  explicit Roughness(const std::vector<Values>& samples) {
    const std::size_t length = samples[0].size();
    const auto count = static_cast<double>(length * samples.size());
    margin_ = 1 - std::clamp(3 / std::sqrt(count + 1), 0.08, 0.3);
    for (std::size_t lag = 1;
         lag <= most_columns && lag <= std::max(length / 8, std::min<std::size_t>(length / 2, 6));
         ++lag) {
      float sum = 0;
      for (const Values& values : samples) {
        for (std::size_t i = lag; i < length; ++i) {
          // The root keeps outliers from deciding.
          const float difference = std::abs(values[i] - values[i - lag]);
          if (difference < 1e12F) sum += std::sqrt(difference);
        }
      }
      by_lag_.push_back(sum / static_cast<double>(length - lag));
    }
  }

  /// Whether each length that is no multiple of this one is clearly rougher.
  bool stands_out(int columns) const {
    for (int lag = 1; lag <= std::ssize(by_lag_); ++lag) {
      if (lag % columns != 0 && !is_smoother(columns, lag)) return false;
    }
    return columns <= std::ssize(by_lag_);
  }

  /// The shortest multiple that is clearly smoother, or 0.
  int smoother_multiple(int columns) const {
    for (int lag = 2 * columns; lag <= std::ssize(by_lag_); lag += columns) {
      if (is_smoother(lag, columns)) return lag;
    }
    return 0;
  }

  /// The shortest row that stands out, or 0.
  int clear_columns() const {
    for (int columns = 3; columns <= std::ssize(by_lag_); ++columns) {
      if (stands_out(columns)) return columns;
    }
    return 0;
  }

  /// Whether each value is most like the next, as in a file that holds one column after another.
  bool follows_columns(int columns) const { return is_smoother(1, columns); }

 private:
  bool is_smoother(int lag, int other) const {
    return std::max(lag, other) <= std::ssize(by_lag_) &&
           by_lag_[lag - 1] < margin_ * by_lag_[other - 1];
  }

  /// From a lag of 1.
  std::vector<double> by_lag_;
  /// Chance explains a ratio between this and 1.
  double margin_;
};

struct ScanLayout {
  int columns = 0;
  bool has_ring = false;
  /// Why the points may be wrong, if they may.
  std::string doubt{};
};

constexpr std::string_view column_major_doubt =
    "it seems to hold one column after another; if so, save it transposed";

/// The content overrules the name only where it is clear.
ScanLayout infer_layout(std::string_view bytes, int named, Pieces* pieces) {
  const auto samples = take_samples(bytes, kitti_columns * nuscenes_columns, pieces);
  if (share_of(samples, 0, 1, is_wild) > most_wild_share) {
    fail(
        ErrorKind::file, "it does not hold float32 points, as a KITTI or nuScenes .bin does; ",
        "name other float32 columns with the option 'columns', and save other data as .npy or PLY");
  }
  const Roughness roughness(samples);
  const bool has_ring = has_ring_column(samples);
  const int clear = has_ring ? nuscenes_columns : roughness.clear_columns();
  const bool is_usual = clear == kitti_columns || clear == nuscenes_columns;
  // A few points can show a pattern by chance.
  if (clear != 0 && !is_usual && samples[0].size() >= 400) {
    fail(ErrorKind::file, "it seems to hold ", clear, " values for each point, not KITTI's 4 or ",
         "nuScenes' 5; name them with the option 'columns'");
  }
  const int columns = is_usual ? clear : named;
  ScanLayout layout{columns, columns == nuscenes_columns && (has_ring || named == columns)};
  const std::string advice = "; name the columns with the option 'columns'";
  if (std::ssize(samples[0]) <= columns) return layout;
  if (!is_usual && roughness.follows_columns(columns)) {
    layout.doubt = column_major_doubt;
  } else if (!is_usual) {
    layout.doubt = "its values do not show how many a point has" + advice;
  } else if (const int multiple = roughness.smoother_multiple(columns); multiple != 0) {
    layout.doubt = join_text("a point may have ", multiple, advice);
  } else if (!has_ring && share_of(samples, 3, columns, [](float v) { return v < 0; }) > 0.1) {
    layout.doubt = "the fourth is often negative, so it may be no intensity" + advice;
  }
  return layout;
}

/// Names settle the layout. Only what they cannot say is checked.
ScanLayout named_layout(std::string_view bytes, const std::vector<std::string>& names,
                        Pieces* pieces) {
  ScanLayout layout{static_cast<int>(names.size())};
  const auto samples = take_samples(bytes, layout.columns, pieces);
  if (Roughness(samples).follows_columns(layout.columns)) layout.doubt = column_major_doubt;
  for (int column = 0; column < layout.columns; ++column) {
    const std::string name = lower_case(names[column]);
    if ((name == "x" || name == "y" || name == "z") &&
        share_of(samples, column, layout.columns, is_wild) > most_wild_share) {
      layout.doubt = "its positions do not look like float32; save other data as .npy or PLY";
    }
  }
  return layout;
}

PointCloud read_scan(std::string_view bytes, int named, const ReadOptions& options,
                     Pieces* pieces) {
  const ScanLayout layout = options.columns.empty() ? infer_layout(bytes, named, pieces)
                                                    : named_layout(bytes, options.columns, pieces);
  const std::int64_t size = std::ssize(bytes);
  const int columns = layout.columns;
  const int row_bytes = 4 * columns;
  if (size % row_bytes != 0) {
    fail(ErrorKind::file, "it is truncated, or not a scan: ", size,
         " bytes are not a whole number of ", row_bytes, "-byte points; the option 'columns' ",
         "must name each float32 of any other point");
  }

  return read_runs(pieces, size / row_bytes, row_bytes, [&](std::int64_t row, std::int64_t rows) {
    PointCloud cloud;
    for (int column = 0; column < columns; ++column) {
      cloud.add(layout.has_ring ? std::string(field_names[column]) : column_name(column),
                unpack_column(bytes.data() + row * row_bytes + 4 * column, rows, row_bytes, {}));
    }
    CloudMetadata& metadata = cloud.metadata();
    const bool is_nuscenes = layout.has_ring || (columns == nuscenes_columns && columns == named);
    metadata.format = columns == kitti_columns ? "KITTI .bin"
                      : is_nuscenes            ? "nuScenes .bin"
                                               : "raw float32";
    if (!layout.doubt.empty()) {
      metadata.warnings.push_back(
          join_text("read it as rows of ", columns, " values, but ", layout.doubt));
    }
    return rename_columns(cloud, options.columns);
  });
}

}  // namespace

template <int Columns>
PointCloud parse_raw_scan(std::string_view bytes, const ReadOptions& options, Pieces* pieces) {
  return read_scan(bytes, Columns, options, pieces);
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
