#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <pumice/export.hpp>
#include <pumice/io/output_file.hpp>
#include <pumice/io/point_cloud.hpp>
#include <pumice/tensor.hpp>

// Point-cloud and array files. A writer that takes a path replaces the file as OutputFile does; one
// that takes an OutputFile leaves the commit to the caller.
namespace pumice {

enum class CloudFormat : std::uint8_t {
  ply,       ///< `.ply`, written as binary.
  npy,       ///< `.npy`: plain if `PointCloud::from_array` would restore it, else structured.
  kitti,     ///< `.bin`: float32 x, y, z, intensity.
  nuscenes,  ///< `.pcd.bin`: float32 x, y, z, intensity, ring.
};

/// The format that a file's name asks for. Throws if Pumice does not write it.
PUMICE_API CloudFormat output_format(const std::filesystem::path& path);

/// Reads any CloudFormat. The content decides which before the name does. The result has x, y and
/// z.
PUMICE_API PointCloud read_cloud(const std::filesystem::path& path);

/// Keeps the order of points and fields, and every value that the format can hold. Returns one line
/// for each thing that was left out or changed: show them to the user.
PUMICE_API std::vector<std::string> write_cloud(const std::filesystem::path& path,
                                                const PointCloud& cloud);
PUMICE_API std::vector<std::string> write_cloud(OutputFile& file, const PointCloud& cloud,
                                                CloudFormat format);

/// Reads a NumPy array of booleans, integers or floats, in either order and byte order, into a
/// contiguous tensor on the CPU.
PUMICE_API Tensor read_npy(const std::filesystem::path& path);

/// Takes any device and strides. NumPy has no bfloat16, so that is widened to float32.
PUMICE_API void write_npy(const std::filesystem::path& path, const Tensor& array);
PUMICE_API void write_npy(OutputFile& file, const Tensor& array);

}  // namespace pumice
