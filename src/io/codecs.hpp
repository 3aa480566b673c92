#pragma once

// A parser and a writer for each format. A parser takes a whole file and throws the bare reason,
// without the path. A writer takes a cloud that has x, y and z. io/pieces.hpp has the contracts
// for `pieces` and `portion`.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/formats.hpp>

#include "io/pieces.hpp"

namespace pumice::detail {

/// What a writer left out or changed, one line each.
using Losses = std::vector<std::string>;

/// Chooses the parser, and puts the path in its errors.
PointCloud parse_cloud_file(const std::filesystem::path& path, std::string_view bytes,
                            const ReadOptions& options, Pieces* pieces = nullptr);
/// Chooses the writer. Only text, PLY and uncompressed PCD take less than the whole.
Losses write_portion(OutputFile& file, const PointCloud& cloud, CloudFormat format,
                     Encoding encoding, const Portion& portion);
void check_positions(const PointCloud& cloud);
void check_encoding(Encoding encoding, CloudFormat format, const std::filesystem::path& path);
/// The format that Pumice writes under such a name, if any.
std::optional<CloudFormat> format_of_name(const std::filesystem::path& path);
/// Whether the name ends as those of the files that `read_cloud` reads usually do.
bool has_cloud_extension(const std::filesystem::path& path);
/// False for the formats whose fields are fixed.
bool holds_classes(CloudFormat format);
/// The field that `with_classes` adds or replaces.
std::string class_field(const std::vector<std::string>& class_names, CloudFormat format);

bool is_ply(std::string_view bytes);
PointCloud parse_ply(std::string_view bytes, Pieces* pieces = nullptr);
void write_ply(OutputFile& file, const PointCloud& cloud, Encoding encoding, const Portion& portion,
               Losses& losses);
/// For a 64-bit integer field that no PLY type holds exactly.
std::string ply_rounding_loss(const Field& field, double change);

bool is_pcd(std::string_view bytes);
PointCloud parse_pcd(std::string_view bytes, Pieces* pieces = nullptr);
void write_pcd(OutputFile& file, const PointCloud& cloud, Encoding encoding, const Portion& portion,
               Losses& losses);

bool is_las(std::string_view bytes);
PointCloud parse_las(std::string_view bytes, Pieces* pieces = nullptr);
void write_las(OutputFile& file, const PointCloud& cloud, bool compress, Losses& losses);
/// Notes the lost metadata too.
void write_las_stream(OutputFile& file, const PiecewiseCloud& cloud, CloudFormat format,
                      Losses& losses);

bool is_npy(std::string_view bytes);
/// In any strides.
Tensor parse_npy_array(std::string_view bytes);
PointCloud parse_npy_cloud(std::string_view bytes, const ReadOptions& options,
                           Pieces* pieces = nullptr);
void write_npy_cloud(OutputFile& file, const PointCloud& cloud);

bool is_zip(std::string_view bytes);
PointCloud parse_npz(std::string_view bytes, const ReadOptions& options);

/// KITTI and nuScenes scans have no header. `named` is the one that the file's name suggests.
PointCloud parse_raw_scan(std::string_view bytes, CloudFormat named, const ReadOptions& options,
                          Pieces* pieces = nullptr);
void write_raw_scan(OutputFile& file, const PointCloud& cloud, CloudFormat format, Losses& losses);

/// CSV, XYZ and PTS: text with a row for each point.
PointCloud parse_table(std::string_view text, const ReadOptions& options, Pieces* pieces = nullptr);
void write_table(OutputFile& file, const PointCloud& cloud, CloudFormat format,
                 const Portion& portion, Losses& losses);

}  // namespace pumice::detail
