#pragma once

#include <cstdint>
#include <filesystem>

#include <pumice/export.hpp>
#include <pumice/io/output_file.hpp>
#include <pumice/io/point_cloud.hpp>
#include <pumice/tensor.hpp>

namespace pumice {

/// Writes a PNG of the cloud from above, with x to the right and y up: a surface that is shaded by
/// height and has the colour of the highest points' class, with a legend. `classes` is integers
/// [points]; a negative one is drawn grey.
PUMICE_API void write_png(const std::filesystem::path& path, const PointCloud& cloud,
                          const Tensor& classes);
PUMICE_API void write_png(OutputFile& file, const PointCloud& cloud, const Tensor& classes);

namespace detail {

/// The colour that `write_png` gives a class, as 0xRRGGBB.
PUMICE_API std::uint32_t class_color(std::int64_t index);

}  // namespace detail
}  // namespace pumice
