#include <pumice/io/labelled_points.hpp>

#include <limits>

#include <pumice/io/labelling.hpp>

#include "io/cloud_stream.hpp"
#include "io/exclusions.hpp"

namespace pumice::detail {

LabelledFile read_labelled_points(const std::filesystem::path& path, const std::string& field,
                                  const std::string& units, bool keeps_noise,
                                  const LabelledSink& sink) {
  CloudStream stream(path, {},
                     {.piece_bytes = 1 << 24,
                      .spare_bytes = 1 << 30,
                      .spill_folder = std::filesystem::temp_directory_path()});
  LabelledFile file;
  stream.for_each([&](const PointCloud& piece, double /*done*/) {
    const Tensor labels = piece.at(field).astype(DType::float64);
    const Tensor positions = positions_in_metres(piece, units).astype(DType::float64);
    file.is_asprs = piece.find(field) == find_asprs_classes(piece);
    if (file.warnings.empty()) file.warnings = unit_doubts(piece, units);
    auto* position = positions.data<double>();
    for (const Exclusion exclusion : find_exclusions(piece)) {
      if (exclusion == Exclusion::withheld || (exclusion == Exclusion::noise && !keeps_noise)) {
        *position = std::numeric_limits<double>::quiet_NaN();
      }
      position += 3;
    }
    sink(positions, labels);
  });
  const std::vector<std::string>& of_file = stream.metadata().warnings;
  file.warnings.insert(file.warnings.end(), of_file.begin(), of_file.end());
  return file;
}

}  // namespace pumice::detail
