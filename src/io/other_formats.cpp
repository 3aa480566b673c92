#include "io/other_formats.hpp"

#include <algorithm>
#include <array>

#include "io/lines.hpp"
#include "io/numbers.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using namespace std::string_view_literals;

/// The number of words in the rest of the line, or -1 if one is no number.
int count_numbers(Lines& lines) {
  int count = 0;
  for (double value = 0; !lines.line().empty(); ++count) {
    if (!parse_number(lines.word(), DType::float64, &value)) return -1;
  }
  return count;
}

bool skip_comments(Lines& lines) {
  while (lines.next()) {
    if (!lines.line().starts_with('#')) return true;
  }
  return false;
}

/// The grid's columns and rows, the scanner's place and axes, and a 4 x 4 matrix.
bool is_ptx(std::string_view start) {
  Lines lines(start);
  return std::ranges::all_of(std::array{1, 1, 3, 3, 3, 3, 4, 4, 4, 4}, [&](int numbers) {
    return lines.next() && count_numbers(lines) == numbers;
  });
}

/// Letters before the keyword say what a vertex holds. Some writers put the counts right after it.
bool is_off(std::string_view start) {
  Lines lines(start);
  if (!skip_comments(lines)) return false;
  std::string_view line = lines.line();
  line.remove_prefix(std::min(line.find_first_not_of("STCN4n"), line.size()));
  if (!line.starts_with("OFF")) return false;
  line = line.substr(3, line.find('#') - 3);
  return line == " BINARY" || line.find_first_not_of("0123456789 \t") == std::string_view::npos;
}

bool is_obj(std::string_view start) {
  constexpr std::array keywords{"mtllib"sv, "usemtl"sv, "o"sv, "g"sv, "s"sv, "vn"sv, "vt"sv};
  for (Lines lines(start); skip_comments(lines);) {
    const std::string_view word = lines.word();
    if (word == "v") return count_numbers(lines) >= 3;
    if (std::ranges::count(keywords, word) == 0) break;
  }
  return false;
}

bool is_text_stl(std::string_view start) {
  Lines lines(start);
  return lines.next() && lines.word() == "solid" && lines.next() && lines.word() == "facet";
}

/// It has no signature, but its count of triangles gives its size.
bool is_binary_stl(std::string_view bytes) {
  if (bytes.size() <= 84) return false;
  return bytes.size() == 84 + 50 * std::size_t{load<std::uint32_t>(bytes, 80)};
}

bool is_dxf(std::string_view start) {
  Lines lines(start);
  return lines.next() && lines.line() == "0" && lines.next() && lines.line() == "SECTION";
}

bool is_esri_grid(std::string_view start) { return lower_case(start.substr(0, 5)) == "ncols"; }

bool is_model(std::string_view start) {
  return start.size() > 10 && start.substr(4, 6) == "\0\0\0\0{\""sv;
}

struct OtherFormat {
  std::string_view description;
  std::array<std::string_view, 3> extensions{};
  /// What such a file may start with.
  std::array<std::string_view, 3> signatures{};
  bool (*recognize)(std::string_view start) = nullptr;
};

constexpr std::string_view stl = "an STL mesh";

constexpr auto other_formats = std::to_array<OtherFormat>({
    {"an E57 file", {".e57"}, {"ASTM-E57"}},
    {"a PTX scan", {".ptx"}, {}, is_ptx},
    {"a PTG scan", {".ptg"}, {"PTG\0"sv}},
    {"a FARO scan", {".fls", ".fws"}},
    {"a Z+F scan", {".zfs"}},
    {"a RIEGL scan", {".rxp", ".rdbx"}},
    {"a ReCap file (RCP or RCS)", {".rcp", ".rcs"}},
    {"a Pointools POD file", {".pod"}},
    {"an Esri zLAS file", {".zlas"}, {"ZLAS"}},
    {"a BPF file", {".bpf"}, {"BPF!"}},
    {"a CloudCompare BIN file", {}, {"CCB2"}},
    {"an OFF mesh", {".off"}, {}, is_off},
    {"an OBJ mesh", {".obj"}, {}, is_obj},
    {stl, {".stl"}, {}, is_text_stl},
    {"a glTF scene", {".gltf", ".glb"}, {"glTF"}},
    {"an FBX scene", {".fbx"}, {"Kaydara FBX"}},
    {"a VRML scene", {".wrl"}, {"#VRML"}},
    {"a Draco file", {".drc"}, {"DRACO"}},
    {"a VTK file", {".vtk", ".vtp", ".vtu"}, {"# vtk DataFile", "<VTKFile"}},
    {"a DXF drawing", {".dxf"}, {"AutoCAD Binary DXF"}, is_dxf},
    {"a shapefile", {".shp"}, {"\0\0\x27\x0a\0\0\0\0"sv}},
    {"an ESRI grid of heights", {}, {}, is_esri_grid},
    {"a ROS bag", {".bag"}, {"#ROSBAG"}},
    {"an MCAP recording", {".mcap"}, {"\x89MCAP"}},
    {"a PCAP recording", {".pcap", ".pcapng"}, {"\xd4\xc3\xb2\xa1", "\n\r\r\n"}},
    {"an HDF5 file", {".h5", ".hdf5"}, {"\x89HDF"}},
    {"a MATLAB file", {".mat"}, {"MATLAB 5.0 MAT", "MATLAB 7.3 MAT"}},
    {"a Parquet table", {".parquet"}, {"PAR1"}},
    {"an SQLite database", {".gpkg", ".db3"}, {"SQLite format 3"}},
    {"a PNG image", {}, {"\x89PNG"}},
    {"a TIFF image", {".tif", ".tiff"}, {"II*\0"sv, "MM\0*"sv}},
    {"an XML document", {}, {"<?xml"}},
    {"compressed with gzip", {}, {"\x1f\x8b\x08"}},
    {"compressed with bzip2", {".bz2"}, {"BZh91AY"}},
    {"compressed with xz", {}, {"\xfd\x37zXZ"}},
    {"compressed with Zstandard", {}, {"\x28\xb5\x2f\xfd"}},
    {"a 7z archive", {}, {"7z\xbc\xaf"}},
    {"a RAR archive", {}, {"Rar!\x1a"}},
    {"a Git LFS pointer, not the data", {}, {"version https://git-lfs"}},
    {"a model file", {}, {}, is_model},
});

}  // namespace

std::string_view other_format_by_content(std::string_view bytes, bool has_column_names) {
  const std::string_view start = bytes.substr(0, 4096);
  const auto is_at_start = [&](std::string_view signature) {
    return !signature.empty() && start.starts_with(signature);
  };
  for (const OtherFormat& format : other_formats) {
    if (has_column_names && format.recognize == is_obj) continue;
    if (std::ranges::any_of(format.signatures, is_at_start) ||
        (format.recognize != nullptr && format.recognize(start))) {
      return format.description;
    }
  }
  return is_binary_stl(bytes) ? stl : "";
}

std::string_view other_format_by_name(const std::filesystem::path& path) {
  if (!path.has_extension()) return {};
  const std::string extension = lower_case(path.extension().native());
  for (const OtherFormat& format : other_formats) {
    if (std::ranges::count(format.extensions, extension) > 0) return format.description;
  }
  return {};
}

}  // namespace pumice::detail
