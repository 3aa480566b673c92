// Chooses the parser or the writer for a point-cloud file.

#include <pumice/io/formats.hpp>

#include <array>
#include <optional>

#include "io/codecs.hpp"
#include "io/fields.hpp"
#include "io/file.hpp"
#include "io/mapped_file.hpp"
#include "io/numpy/zip.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"
#include "io/text_file.hpp"

namespace pumice {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;
using detail::fail;

constexpr std::string_view readable =
    "Pumice reads PLY, PCD, LAS, LAZ, .npy, .npz, KITTI or nuScenes .bin, and text";

/// What a file is, if it is of a known kind that has no parser here.
std::string_view other_format(std::string_view bytes) {
  constexpr std::array<std::array<std::string_view, 2>, 7> signatures{{
      {"ASTM-E57", "an E57 file"},
      {"#ROSBAG", "a ROS bag"},
      {"\x89MCAP", "an MCAP recording"},
      {"\x89HDF", "an HDF5 file"},
      {"\x89PNG", "a PNG image"},
      {"\x1f\x8b\x08", "compressed with gzip"},
      {"version https://git-lfs", "a Git LFS pointer, not the data"},
  }};
  for (const auto& [signature, description] : signatures) {
    if (bytes.starts_with(signature)) return description;
  }
  if (detail::lower_case(bytes.substr(0, 5)) == "ncols") return "an ESRI grid of heights";
  if (bytes.size() > 10 && bytes.substr(4, 6) == "\0\0\0\0{\""sv) return "a model file";
  return {};
}

/// What a file of this format starts with. Empty if it has no signature.
std::string_view signature_of(CloudFormat format) {
  switch (format) {
    case CloudFormat::ply: return "the line 'ply'";
    case CloudFormat::npy: return "NumPy's signature";
    case CloudFormat::pcd: return "a PCD header";
    case CloudFormat::las:
    case CloudFormat::laz: return "'LASF'";
    default: return {};
  }
}

/// UTF-16 and archives are decoded in memory before they are parsed.
void require_room_to_decode(std::string_view file, const detail::Pieces& pieces) {
  auto bytes = static_cast<double>(file.size());
  std::string decoded;
  detail::without_text_encoding(file.substr(0, 4096), decoded);
  if (!decoded.empty()) pieces.require(2 * bytes, "UTF-16 text");
  if (!detail::is_zip(file)) return;
  for (const detail::ZipMember& member : detail::list_zip(file)) bytes += member.size;
  pieces.require(bytes, "an .npz archive");
}

PointCloud parse_cloud(std::string_view file, std::optional<CloudFormat> named,
                       const ReadOptions& options, detail::Pieces* pieces) {
  if (pieces != nullptr) require_room_to_decode(file, *pieces);
  std::string storage;
  const std::string_view bytes = detail::without_text_encoding(file, storage);
  const auto parse = detail::is_ply(bytes)   ? detail::parse_ply
                     : detail::is_pcd(bytes) ? detail::parse_pcd
                     : detail::is_las(bytes) ? detail::parse_las
                                             : nullptr;
  if (parse != nullptr && !options.columns.empty()) {
    fail(ErrorKind::file, "it names its own fields; leave out the option 'columns'");
  }
  if (parse != nullptr) return parse(bytes, pieces);
  if (detail::is_npy(bytes)) return detail::parse_npy_cloud(bytes, options, pieces);
  if (detail::is_zip(bytes)) return detail::parse_npz(bytes, options);
  if (const std::string_view other = other_format(bytes); !other.empty()) {
    fail(ErrorKind::file, "it is ", other, "; as point clouds, ", readable);
  }
  if (named == CloudFormat::kitti || named == CloudFormat::nuscenes) {
    if (!detail::is_surely_text(bytes))
      return detail::parse_raw_scan(file, *named, options, pieces);
  }
  const std::string_view signature = named ? signature_of(*named) : "";
  if (bytes.empty() && named != CloudFormat::xyz) fail(ErrorKind::file, "the file is empty");
  if (detail::may_be_text(bytes) && (signature.empty() || detail::is_surely_text(bytes))) {
    return detail::parse_table(bytes, options, pieces);
  }
  if (signature.empty()) fail(ErrorKind::file, "its format is unknown; ", readable);
  fail(ErrorKind::file, "it is truncated or misnamed: it starts with ",
       detail::in_quotes(bytes, 12), ", not with ", signature);
}

void check(const ReadOptions& options) {
  detail::check_field_count(std::ssize(options.columns));
  if (options.decimal != 0 && options.decimal != '.' && options.decimal != ',') {
    fail(ErrorKind::value, "the decimal mark must be '.' or ',', not ",
         detail::in_quotes({&options.decimal, 1}));
  }
  if ("0123456789.+-eE\"\r\n"sv.find(options.delimiter) != std::string_view::npos) {
    fail(ErrorKind::value, detail::in_quotes({&options.delimiter, 1}),
         " cannot be the delimiter; expected one such as ',' or ';'");
  }
}

}  // namespace

void detail::check_positions(const PointCloud& cloud) {
  for (const char* axis : {"x", "y", "z"}) cloud.at(axis);
}

void detail::check_encoding(Encoding encoding, CloudFormat format, const fs::path& path) {
  const bool is_ply = format == CloudFormat::ply;
  const bool is_pcd = format == CloudFormat::pcd;
  if (encoding == Encoding::ascii && !is_ply && !is_pcd) {
    fail_to_write(path, "the encoding 'ascii' is only for .ply and .pcd");
  }
  if (encoding == Encoding::big_endian && !is_ply) {
    fail_to_write(path, "the encoding 'big_endian' is only for .ply");
  }
  if (encoding == Encoding::compressed && !is_pcd) {
    fail_to_write(path, "the encoding 'compressed' is only for .pcd");
  }
}

Encoding detail::parse_encoding(std::string_view name) {
  if (name == "binary") return Encoding::binary;
  if (name == "ascii") return Encoding::ascii;
  if (name == "big_endian") return Encoding::big_endian;
  if (name == "compressed") return Encoding::compressed;
  fail(ErrorKind::value, "unknown encoding ", detail::in_quotes(name),
       "; expected binary, ascii, big_endian or compressed");
}

std::optional<CloudFormat> detail::format_of_name(const fs::path& path) {
  constexpr std::array<std::pair<std::string_view, CloudFormat>, 12> endings{{
      {".ply", CloudFormat::ply},
      {".npy", CloudFormat::npy},
      {".pcd.bin", CloudFormat::nuscenes},
      {".bin", CloudFormat::kitti},
      {".pcd", CloudFormat::pcd},
      {".las", CloudFormat::las},
      {".laz", CloudFormat::laz},
      {".csv", CloudFormat::csv},
      {".xyz", CloudFormat::xyz},
      {".txt", CloudFormat::xyz},
      {".asc", CloudFormat::xyz},
      {".pts", CloudFormat::pts},
  }};
  const std::string name = lower_case(path.filename().native());
  for (const auto& [ending, format] : endings) {
    if (name.ends_with(ending)) return format;
  }
  return std::nullopt;
}

bool detail::has_cloud_extension(const fs::path& path) {
  const std::string extension = detail::lower_case(path.extension().native());
  return format_of_name(path) || extension == ".npz" || extension == ".tsv";
}

CloudFormat output_format(const fs::path& path) {
  if (const auto format = detail::format_of_name(path)) return *format;
  std::error_code missing;
  if (fs::is_directory(path, missing)) detail::fail_to_write(path, "it is a folder; name a file");
  if (fs::is_other(path, missing)) return CloudFormat::ply;
  detail::fail_to_write(path,
                        path.has_extension()
                            ? "Pumice does not write " + detail::quoted_path(path.extension())
                            : "the name has no extension",
                        "; use .ply, .pcd, .las, .laz, .npy, .csv, .xyz, .pts, .bin or .pcd.bin");
}

PointCloud detail::parse_cloud_file(const fs::path& path, std::string_view bytes,
                                    const ReadOptions& options, Pieces* pieces) {
  check(options);
  return while_reading(path, [&] {
    PointCloud cloud = parse_cloud(bytes, format_of_name(path), options, pieces);
    check_positions(cloud);
    return cloud;
  });
}

PointCloud read_cloud(const fs::path& path, const ReadOptions& options) {
  check(options);
  // To copy a LAS file would take as long as to unpack it.
  if (std::error_code ignored;
      detail::format_of_name(path) == CloudFormat::las && fs::is_regular_file(path, ignored)) {
    return detail::parse_cloud_file(path, detail::MappedFile(path).view(), options);
  }
  return detail::parse_cloud_file(path, detail::read_file(path).view(), options);
}

detail::Losses detail::write_portion(OutputFile& file, const PointCloud& cloud, CloudFormat format,
                                     Encoding encoding, const Portion& portion) {
  check_positions(cloud);
  check_encoding(encoding, format, file.path());
  Losses losses;
  note_lost_metadata(cloud, portion.points, format, losses);
  switch (format) {
    case CloudFormat::ply: write_ply(file, cloud, encoding, portion, losses); break;
    case CloudFormat::pcd: write_pcd(file, cloud, encoding, portion, losses); break;
    case CloudFormat::npy: write_npy_cloud(file, cloud); break;
    case CloudFormat::las: write_las(file, cloud, false, losses); break;
    case CloudFormat::laz: write_las(file, cloud, true, losses); break;
    case CloudFormat::kitti:
    case CloudFormat::nuscenes: write_raw_scan(file, cloud, format, losses); break;
    case CloudFormat::csv:
    case CloudFormat::xyz:
    case CloudFormat::pts: write_table(file, cloud, format, portion, losses); break;
  }
  return losses;
}

std::vector<std::string> write_cloud(OutputFile& file, const PointCloud& cloud, CloudFormat format,
                                     Encoding encoding) {
  return detail::write_portion(file, cloud, format, encoding, {cloud.size()});
}

std::vector<std::string> write_cloud(const fs::path& path, const PointCloud& cloud,
                                     Encoding encoding) {
  const CloudFormat format = output_format(path);
  OutputFile file(path);
  std::vector<std::string> losses = write_cloud(file, cloud, format, encoding);
  file.commit();
  return losses;
}

}  // namespace pumice
