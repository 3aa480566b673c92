#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/export.hpp>
#include <pumice/io/output_file.hpp>
#include <pumice/io/point_cloud.hpp>
#include <pumice/tensor.hpp>

// Point-cloud and array files. A writer that takes a path replaces the file as OutputFile does; one
// that takes an OutputFile leaves the commit to the caller.
namespace pumice {

enum class CloudFormat : std::uint8_t {
  ply,       ///< `.ply`
  npy,       ///< `.npy`: plain if `PointCloud::from_array` would restore it, else structured.
  kitti,     ///< `.bin`: float32 x, y, z, intensity.
  nuscenes,  ///< `.pcd.bin`: float32 x, y, z, intensity, ring.
  pcd,       ///< `.pcd`
  las,       ///< `.las`
  laz,       ///< `.laz`
  csv,       ///< `.csv`: a header, then rows with commas.
  xyz,       ///< `.xyz`, `.txt` or `.asc`: rows with spaces. A comment names any further fields.
  pts,       ///< `.pts`: the count, then rows of x, y, z, intensity and colour.
};

/// How a PLY or PCD file stores its numbers. Each other format has one way, and takes only the
/// default.
enum class Encoding : std::uint8_t {
  binary,
  ascii,
  big_endian,  ///< PLY only.
  compressed,  ///< PCD only.
};

/// How to read a file that does not describe itself.
struct ReadOptions {
  /// A name for each column of a text file, a plain array or a raw scan. "_" skips a column.
  std::vector<std::string> columns{};
  /// The column separator in a text file. A space stands for any run of blanks; 0 detects it.
  char delimiter = 0;
  /// The decimal mark in a text file: a point, a comma, or 0 to detect it.
  char decimal = 0;
};

/// The format that a file's name asks for. Throws if Pumice does not write it.
PUMICE_API CloudFormat output_format(const std::filesystem::path& path);

/// Reads any CloudFormat, and `.npz`. The content decides which before the name does. The result
/// has x, y and z.
PUMICE_API PointCloud read_cloud(const std::filesystem::path& path,
                                 const ReadOptions& options = {});

/// Keeps the order of points and fields, and every value that the format can hold. Returns one line
/// for each thing that was left out or changed: show them to the user.
PUMICE_API std::vector<std::string> write_cloud(const std::filesystem::path& path,
                                                const PointCloud& cloud,
                                                Encoding encoding = Encoding::binary);
PUMICE_API std::vector<std::string> write_cloud(OutputFile& file, const PointCloud& cloud,
                                                CloudFormat format,
                                                Encoding encoding = Encoding::binary);

/// Reads a NumPy array of booleans, integers or floats, in either order and byte order, into a
/// contiguous tensor on the CPU.
PUMICE_API Tensor read_npy(const std::filesystem::path& path);

/// Takes any device and strides. NumPy has no bfloat16, so that is widened to float32.
PUMICE_API void write_npy(const std::filesystem::path& path, const Tensor& array);
PUMICE_API void write_npy(OutputFile& file, const Tensor& array);

namespace detail {

/// Takes the enumerators' names.
PUMICE_API Encoding parse_encoding(std::string_view name);
/// Lists those names, each with the formats that take it.
PUMICE_API std::string describe_encodings();

}  // namespace detail
}  // namespace pumice
