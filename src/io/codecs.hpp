#pragma once

// What a file format is to the rest of the library. io/format_table.hpp lists the formats.

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/formats.hpp>

#include "io/pieces.hpp"

namespace pumice::detail {

/// What a writer left out or changed, one line each.
using WriteWarnings = std::vector<std::string>;

struct Codec;

/// A file that is being written, all at once or in pieces.
struct CloudOutput {
  OutputFile& file;
  const Codec& codec;
  Encoding encoding;
  std::int64_t total_points;
  /// The points in earlier pieces.
  std::int64_t written_points = 0;
  WriteWarnings warnings{};
};

using Recognizer = bool(std::string_view bytes);
/// Takes a whole file, and throws errors without its path. `pieces` is null unless memory is
/// limited; the reader then hands the points over in pieces, or calls `Pieces::require`.
using Reader = PointCloud(std::string_view bytes, const ReadOptions& options, Pieces* pieces);
/// Takes a cloud that has x, y and z.
using Writer = void(const PointCloud& cloud, CloudOutput& output);
using StreamWriter = void(const PiecewiseCloud& cloud, CloudOutput& output);

/// What a format can hold besides positions, as bits.
struct Holds {
  enum : std::uint16_t {
    any_field = 1 << 0,  ///< Fields of any name, and so a model's classes.
    comments = 1 << 1,
    uint8_intensity = 1 << 2,  ///< It reads back in this dtype, by which models scale it.
    uint16_intensity = 1 << 3,
    las_header = 1 << 4,  ///< With its records, and the standard field for ASPRS classes.
    ply_elements = 1 << 5,
    pcd_grid = 1 << 6,  ///< With the viewpoint.
    scores = 1 << 7,    ///< A run writes its scores as a NumPy array, in place of the points.
    typed_fields = any_field | uint8_intensity | uint16_intensity,
  };
};

/// One row of the table of formats.
struct Codec {
  std::string_view name;
  /// Empty for a format that is only read.
  std::optional<CloudFormat> format{};
  /// The usual one comes first.
  std::array<std::string_view, 3> extensions{};
  /// Tests a file's content. Without one, the format is text or `is_raw`.
  Recognizer* recognize = nullptr;
  /// What such a file starts with, in words, for the error if it does not.
  std::string_view signature{};
  /// Binary with no header, so that only its extension identifies it.
  bool is_raw = false;
  bool may_be_empty = false;
  /// It always names its fields, so the option `columns` is an error.
  bool has_field_names = false;
  /// Mapped into memory, because copying the file would take as long as parsing it.
  bool is_mapped = false;
  bool is_compressed = false;
  Reader* read = nullptr;
  Writer* write = nullptr;
  /// Without one, a run under a memory limit gathers the whole cloud for `write`.
  StreamWriter* write_stream = nullptr;
  /// Those besides `binary`, the default, which every writer takes.
  std::array<Encoding, 2> encodings{};
  unsigned contents = 0;

  bool holds(unsigned part) const { return (contents & part) != 0; }
};

const Codec& codec_of(CloudFormat format);
/// The row with the longest extension that the name ends in, or null.
const Codec* codec_of_name(const std::filesystem::path& path);
/// For messages: "a, b and c", from each row's `word`. An empty word leaves the row out.
std::string list_formats(const std::function<std::string_view(const Codec&)>& word,
                         std::string_view conjunction);

/// Chooses the reader, and puts the path in its errors.
PointCloud parse_cloud_file(const std::filesystem::path& path, std::string_view bytes,
                            const ReadOptions& options, Pieces* pieces = nullptr);
/// Writes the next points, or all of them. The warnings replace those of earlier pieces.
void write_piece(const PointCloud& piece, CloudOutput& output);
/// For a `Writer` that takes any piece, and writes its header only before the first.
StreamWriter write_each_piece;

void check_positions(const PointCloud& cloud);
void check_encoding(Encoding encoding, CloudFormat format, const std::filesystem::path& path);

}  // namespace pumice::detail
