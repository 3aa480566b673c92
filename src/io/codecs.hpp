#pragma once

// A parser and a writer for each format. A parser takes a whole file and throws the bare reason,
// without the path. A writer takes a cloud that has x, y and z.

#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/formats.hpp>

namespace pumice::detail {

/// What a writer left out or changed, one line each.
using Losses = std::vector<std::string>;

bool is_ply(std::string_view bytes);
PointCloud parse_ply(std::string_view bytes);
void write_ply(OutputFile& file, const PointCloud& cloud, Encoding encoding, Losses& losses);

bool is_pcd(std::string_view bytes);
PointCloud parse_pcd(std::string_view bytes);
void write_pcd(OutputFile& file, const PointCloud& cloud, Encoding encoding, Losses& losses);

bool is_las(std::string_view bytes);
PointCloud parse_las(std::string_view bytes);
void write_las(OutputFile& file, const PointCloud& cloud, bool compress, Losses& losses);

bool is_npy(std::string_view bytes);
/// In any strides.
Tensor parse_npy_array(std::string_view bytes);
PointCloud parse_npy_cloud(std::string_view bytes, const ReadOptions& options);
void write_npy_cloud(OutputFile& file, const PointCloud& cloud);

bool is_zip(std::string_view bytes);
PointCloud parse_npz(std::string_view bytes, const ReadOptions& options);

/// KITTI and nuScenes scans have no header. `named` is the one that the file's name suggests.
PointCloud parse_raw_scan(std::string_view bytes, CloudFormat named, const ReadOptions& options);
void write_raw_scan(OutputFile& file, const PointCloud& cloud, CloudFormat format, Losses& losses);

/// CSV, XYZ and PTS: text with a row for each point.
PointCloud parse_table(std::string_view text, const ReadOptions& options);
void write_table(OutputFile& file, const PointCloud& cloud, CloudFormat format, Losses& losses);

}  // namespace pumice::detail
