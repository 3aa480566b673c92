#pragma once

// The table of file formats. docs/extending.md shows how to add one.

#include "io/codecs.hpp"

namespace pumice::detail {

Recognizer is_ply, is_pcd, is_las, is_npy, is_zip;
Reader parse_ply, parse_pcd, parse_las, parse_npy_cloud, parse_npz, parse_table;
Writer write_ply, write_pcd, write_las, write_npy_cloud, write_pts;
StreamWriter write_ply_stream, write_las_stream;
template <char Delimiter>
Writer write_table;
/// `Columns` is the number of floats in a row, unless the content clearly shows another.
template <int Columns>
Reader parse_raw_scan;
template <int Columns>
Writer write_raw_scan;

/// A file is read by the first row that recognizes it.
// clang-format off
inline constexpr auto codecs = std::to_array<Codec>({
    {.name = "PLY", .format = CloudFormat::ply, .extensions = {".ply"},
     .recognize = is_ply, .signature = "the line 'ply'", .has_field_names = true,
     .read = parse_ply, .write = write_ply, .write_stream = write_ply_stream,
     .encodings = {Encoding::ascii, Encoding::big_endian},
     .contents = Holds::typed_fields | Holds::comments | Holds::ply_elements},
    {.name = "PCD", .format = CloudFormat::pcd, .extensions = {".pcd"},
     .recognize = is_pcd, .signature = "a PCD header", .has_field_names = true,
     .read = parse_pcd, .write = write_pcd, .write_stream = write_each_piece,
     .encodings = {Encoding::ascii, Encoding::compressed},
     .contents = Holds::typed_fields | Holds::comments | Holds::pcd_grid},
    {.name = "LAS", .format = CloudFormat::las, .extensions = {".las"},
     .recognize = is_las, .signature = "'LASF'", .has_field_names = true, .is_mapped = true,
     .read = parse_las, .write = write_las, .write_stream = write_las_stream,
     .contents = Holds::typed_fields | Holds::las_header},
    {.name = "LAZ", .format = CloudFormat::laz, .extensions = {".laz"},
     .recognize = is_las, .signature = "'LASF'", .has_field_names = true, .is_compressed = true,
     .read = parse_las, .write = write_las, .write_stream = write_las_stream,
     .contents = Holds::typed_fields | Holds::las_header},
    {.name = ".npy", .format = CloudFormat::npy, .extensions = {".npy"},
     .recognize = is_npy, .signature = "NumPy's signature",
     .read = parse_npy_cloud, .write = write_npy_cloud,
     .contents = Holds::typed_fields | Holds::scores},
    {.name = ".npz", .extensions = {".npz"}, .recognize = is_zip, .read = parse_npz},
    {.name = "CSV", .format = CloudFormat::csv, .extensions = {".csv"},
     .read = parse_table, .write = write_table<','>, .write_stream = write_each_piece,
     .contents = Holds::any_field | Holds::uint16_intensity},
    {.name = "TSV", .extensions = {".tsv"}, .read = parse_table},
    {.name = "XYZ", .format = CloudFormat::xyz, .extensions = {".xyz", ".txt", ".asc"},
     .may_be_empty = true,
     .read = parse_table, .write = write_table<' '>, .write_stream = write_each_piece,
     .contents = Holds::any_field | Holds::uint16_intensity},
    {.name = "PTS", .format = CloudFormat::pts, .extensions = {".pts"},
     .read = parse_table, .write = write_pts, .contents = Holds::uint16_intensity},
    {.name = "KITTI .bin", .format = CloudFormat::kitti, .extensions = {".bin"},
     .is_raw = true, .read = parse_raw_scan<4>, .write = write_raw_scan<4>},
    {.name = "nuScenes .bin", .format = CloudFormat::nuscenes, .extensions = {".pcd.bin"},
     .is_raw = true, .read = parse_raw_scan<5>, .write = write_raw_scan<5>},
});
// clang-format on

}  // namespace pumice::detail
