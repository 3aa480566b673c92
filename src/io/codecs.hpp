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
void write_ply(OutputFile& file, const PointCloud& cloud, Losses& losses);

bool is_npy(std::string_view bytes);
PointCloud parse_npy_cloud(std::string_view bytes);
void write_npy_cloud(OutputFile& file, const PointCloud& cloud);

/// KITTI and nuScenes scans have no header. `named` is the one that the file's name suggests.
PointCloud parse_raw_scan(std::string_view bytes, CloudFormat named);
void write_raw_scan(OutputFile& file, const PointCloud& cloud, CloudFormat format, Losses& losses);

}  // namespace pumice::detail
