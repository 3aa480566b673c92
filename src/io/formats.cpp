// Chooses the parser or the writer for a point-cloud file.

#include <pumice/io/formats.hpp>

#include <algorithm>
#include <array>
#include <optional>

#include "io/codecs.hpp"
#include "io/file.hpp"
#include "io/text.hpp"

namespace pumice {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view readable = "Pumice reads PLY, .npy, and KITTI or nuScenes .bin";

std::optional<CloudFormat> format_of_name(const fs::path& path) {
  const std::string name = detail::lower_case(path.filename().native());
  if (name.ends_with(".ply")) return CloudFormat::ply;
  if (name.ends_with(".npy")) return CloudFormat::npy;
  if (name.ends_with(".pcd.bin")) return CloudFormat::nuscenes;
  if (name.ends_with(".bin")) return CloudFormat::kitti;
  return std::nullopt;
}

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes.substr(0, 1024), [](unsigned char byte) {
    return (byte >= ' ' && byte < 0x7f) || byte == '\t' || byte == '\n' || byte == '\r';
  });
}

/// What a file is, if it is of a known kind that has no parser here.
std::string_view other_format(std::string_view bytes) {
  constexpr std::array<std::array<std::string_view, 2>, 13> signatures{{
      {"# .PCD", "a PCD file"},
      {"VERSION ", "a PCD file"},
      {"FIELDS ", "a PCD file"},
      {"ASTM-E57", "an E57 file"},
      {"#ROSBAG", "a ROS bag"},
      {"\x89MCAP", "an MCAP recording"},
      {"\x89HDF", "an HDF5 file"},
      {"\x89PNG", "a PNG image"},
      {"PK\x03\x04", "a ZIP or .npz archive"},
      {"\x1f\x8b\x08", "compressed with gzip"},
      {"version https://git-lfs", "a Git LFS pointer, not the data"},
      {"\xff\xfep\0l\0"sv, "a PLY file saved as UTF-16, not ASCII"},
      {"\xfe\xff\0p\0l"sv, "a PLY file saved as UTF-16, not ASCII"},
  }};
  for (const auto& [signature, description] : signatures) {
    if (bytes.starts_with(signature)) return description;
  }
  if (bytes.starts_with("LASF")) {
    constexpr std::size_t point_format = 104;
    const bool is_compressed = bytes.size() > point_format && (bytes[point_format] & 0x80) != 0;
    return is_compressed ? "a LAZ file" : "a LAS file";
  }
  if (bytes.size() > 10 && bytes.substr(4, 6) == "\0\0\0\0{\""sv) return "a model file";
  return {};
}

PointCloud parse_cloud(std::string_view bytes, std::optional<CloudFormat> named) {
  if (detail::is_ply(bytes)) return detail::parse_ply(bytes);
  if (detail::is_npy(bytes)) return detail::parse_npy_cloud(bytes);
  if (const std::string_view other = other_format(bytes); !other.empty()) {
    detail::fail(ErrorKind::file, "it is ", other, "; as point clouds, ", readable);
  }
  // Eight floats are too many to pass for text by chance.
  const bool is_plain_text = bytes.size() >= 32 && is_text(bytes);
  if ((named == CloudFormat::kitti || named == CloudFormat::nuscenes) && !is_plain_text) {
    return detail::parse_raw_scan(bytes, *named);
  }
  if (bytes.empty()) detail::fail(ErrorKind::file, "the file is empty");
  if (named == CloudFormat::ply || named == CloudFormat::npy) {
    detail::fail(ErrorKind::file, "it starts with ", detail::in_quotes(bytes, 12), ", not with ",
                 named == CloudFormat::ply ? "the line 'ply'" : "NumPy's signature");
  }
  detail::fail(ErrorKind::file,
               is_plain_text ? "it is text without a PLY header; " : "its format is unknown; ",
               readable);
}

void check_positions(const PointCloud& cloud) {
  for (const char* axis : {"x", "y", "z"}) cloud.at(axis);
}

}  // namespace

CloudFormat output_format(const fs::path& path) {
  if (const auto format = format_of_name(path)) return *format;
  std::error_code missing;
  if (fs::is_directory(path, missing)) detail::fail_to_write(path, "it is a folder; name a file");
  if (fs::is_other(path, missing)) return CloudFormat::ply;
  detail::fail_to_write(path,
                        path.has_extension()
                            ? "Pumice does not write " + detail::quoted_path(path.extension())
                            : "the name has no extension",
                        "; use .ply, .npy, .bin (KITTI) or .pcd.bin (nuScenes)");
}

PointCloud read_cloud(const fs::path& path) {
  const detail::FileBytes bytes = detail::read_file(path);
  return detail::while_reading(path, [&] {
    PointCloud cloud = parse_cloud(bytes.view(), format_of_name(path));
    check_positions(cloud);
    return cloud;
  });
}

std::vector<std::string> write_cloud(OutputFile& file, const PointCloud& cloud,
                                     CloudFormat format) {
  check_positions(cloud);
  detail::Losses losses;
  for (const std::string& part : cloud.metadata().omitted) {
    losses.push_back("left out the input's " + part);
  }
  switch (format) {
    case CloudFormat::ply: detail::write_ply(file, cloud, losses); break;
    case CloudFormat::npy: detail::write_npy_cloud(file, cloud); break;
    case CloudFormat::kitti:
    case CloudFormat::nuscenes: detail::write_raw_scan(file, cloud, format, losses); break;
  }
  if (format != CloudFormat::ply && !cloud.metadata().comments.empty()) {
    losses.emplace_back("left out the comments, which only PLY holds");
  }
  return losses;
}

std::vector<std::string> write_cloud(const fs::path& path, const PointCloud& cloud) {
  const CloudFormat format = output_format(path);
  OutputFile file(path);
  std::vector<std::string> losses = write_cloud(file, cloud, format);
  file.commit();
  return losses;
}

}  // namespace pumice
