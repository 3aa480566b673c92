// Looks a file up in the table of formats, and calls its reader or writer.

#include <pumice/io/formats.hpp>

#include <algorithm>
#include <array>

#include "io/fields.hpp"
#include "io/file.hpp"
#include "io/format_table.hpp"
#include "io/mapped_file.hpp"
#include "io/other_formats.hpp"
#include "io/scale_check.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"
#include "io/text_file.hpp"

namespace pumice {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;
using detail::Codec;
using detail::fail;

/// In the order of the enumerators.
constexpr std::array encoding_names{"binary"sv, "ascii"sv, "big_endian"sv, "compressed"sv};

/// The extensions of the formats that can be written in an encoding other than the default.
std::string formats_with(Encoding encoding) {
  const auto extension = [&](const Codec& codec) {
    return std::ranges::count(codec.encodings, encoding) > 0 ? codec.extensions[0] : "";
  };
  return detail::list_formats(extension, "and");
}

/// The content decides the format before the name does.
const Codec& identify(std::string_view bytes, const fs::path& path, const ReadOptions& options) {
  for (const Codec& codec : detail::codecs) {
    if (codec.recognize != nullptr && codec.recognize(bytes)) return codec;
  }
  const std::string readable = "Pumice reads " + detail::list_formats(&Codec::name, "and");
  const bool has_columns = !options.columns.empty();
  std::string_view other = detail::other_format_by_content(bytes, has_columns);
  if (other.empty() && !(has_columns && detail::may_be_text(bytes))) {
    other = detail::other_format_by_name(path);
  }
  if (!other.empty()) fail(ErrorKind::file, "it is ", other, "; as point clouds, ", readable);
  const Codec* named = detail::codec_of_name(path);
  // A pipe has no extension, but the option `columns` says all that a raw scan needs.
  if (named == nullptr && has_columns && detail::is_surely_binary(bytes)) {
    return detail::codec_of(CloudFormat::kitti);
  }
  // Text under any other name is read as CSV is, with whichever separator it has.
  const Codec& text = detail::codec_of(CloudFormat::csv);
  const Codec& codec = named != nullptr ? *named : text;
  if (codec.is_raw) return detail::is_surely_text(bytes) ? text : codec;
  if (bytes.empty() && !codec.may_be_empty) fail(ErrorKind::file, "the file is empty");
  if (codec.signature.empty() ? detail::may_be_text(bytes) : detail::is_surely_text(bytes)) {
    return codec.recognize == nullptr ? codec : text;
  }
  if (codec.signature.empty()) {
    fail(ErrorKind::file, "its format is unknown; ", readable,
         "; text in UTF-16 needs a byte order mark",
         named == nullptr ? ", and rows of float32 need the option 'columns'" : "");
  }
  fail(ErrorKind::file, "it is truncated or misnamed: it starts with ",
       detail::in_quotes(bytes, 12), ", not with ", codec.signature);
}

PointCloud parse_cloud(std::string_view file, const fs::path& path, const ReadOptions& options,
                       detail::Pieces* pieces) {
  // UTF-16 is decoded whole, so try the start first to learn whether that needs memory.
  std::string storage;
  detail::without_text_encoding(file.substr(0, 4096), storage);
  if (pieces != nullptr && !storage.empty()) pieces->require(2.0 * file.size(), "UTF-16 text");
  const std::string_view bytes = detail::without_text_encoding(file, storage);
  const Codec& codec = identify(bytes, path, options);
  if (codec.has_field_names && !options.columns.empty()) {
    fail(ErrorKind::file, "it names its own fields; leave out the option 'columns'");
  }
  return codec.read(codec.is_raw ? file : bytes, options, pieces);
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

const Codec& detail::codec_of(CloudFormat format) {
  for (const Codec& codec : codecs) {
    if (codec.format == format) return codec;
  }
  fail(ErrorKind::value, "there is no CloudFormat with the value ", static_cast<int>(format));
}

const Codec* detail::codec_of_name(const fs::path& path) {
  const std::string name = lower_case(path.filename().native());
  for (std::size_t dot = 0; (dot = name.find('.', dot)) != std::string::npos; ++dot) {
    for (const Codec& codec : codecs) {
      if (std::ranges::count(codec.extensions, name.substr(dot)) > 0) return &codec;
    }
  }
  return nullptr;
}

std::string detail::list_formats(const std::function<std::string_view(const Codec&)>& word,
                                 std::string_view conjunction) {
  std::string list;
  for (const Codec& codec : codecs) {
    if (!word(codec).empty()) list.append(list.empty() ? "" : ", ").append(word(codec));
  }
  const std::size_t last = list.rfind(',');
  return last == std::string::npos ? list : list.replace(last, 1, join_text(' ', conjunction));
}

void detail::check_encoding(Encoding encoding, CloudFormat format, const fs::path& path) {
  if (encoding == Encoding::binary ||
      std::ranges::count(codec_of(format).encodings, encoding) > 0) {
    return;
  }
  fail_to_write(path, "the encoding '", encoding_names.at(static_cast<int>(encoding)),
                "' is only for ", formats_with(encoding));
}

std::string detail::describe_encodings() {
  std::string text = join_text(encoding_names[0], " (the default)");
  for (std::size_t i = 1; i < encoding_names.size(); ++i) {
    text += join_text(", ", encoding_names[i], " (", formats_with(static_cast<Encoding>(i)), ")");
  }
  return text;
}

Encoding detail::parse_encoding(std::string_view name) {
  const auto index = std::ranges::find(encoding_names, name) - encoding_names.begin();
  if (index < std::ssize(encoding_names)) return static_cast<Encoding>(index);
  fail(ErrorKind::value, "unknown encoding ", in_quotes(name),
       "; expected binary, ascii, big_endian or compressed");
}

CloudFormat output_format(const fs::path& path) {
  const Codec* named = detail::codec_of_name(path);
  if (named != nullptr && named->format) return *named->format;
  std::error_code missing;
  if (fs::is_directory(path, missing)) detail::fail_to_write(path, "it is a folder; name a file");
  if (fs::is_other(path, missing)) return CloudFormat::ply;
  const auto written = [](const Codec& codec) { return codec.format ? codec.extensions[0] : ""; };
  detail::fail_to_write(path,
                        path.has_extension()
                            ? "Pumice does not write " + detail::quoted_path(path.extension())
                            : "the name has no extension",
                        "; use ", detail::list_formats(written, "or"));
}

PointCloud detail::parse_cloud_file(const fs::path& path, std::string_view bytes,
                                    const ReadOptions& options, Pieces* pieces) {
  check(options);
  return while_reading(path, [&] {
    PointCloud cloud = parse_cloud(bytes, path, options, pieces);
    check_positions(cloud);
    std::vector<Field> garbled = cloud.fields();
    std::erase_if(garbled,
                  [](const Field& f) { return f.name.find("\ufffd") == std::string::npos; });
    if (garbled.empty()) return cloud;
    cloud.metadata().warnings.push_back("letters that were not UTF-8 are lost from the name(s) " +
                                        list_names(garbled) +
                                        "; save the file as UTF-8 to keep them");
    return cloud;
  });
}

PointCloud read_cloud(const fs::path& path, const ReadOptions& options) {
  check(options);
  const Codec* named = detail::codec_of_name(path);
  if (std::error_code ignored;
      named != nullptr && named->is_mapped && fs::is_regular_file(path, ignored)) {
    return detail::MappedFile(path).read(
        [&](std::string_view bytes) { return detail::parse_cloud_file(path, bytes, options); });
  }
  return detail::parse_cloud_file(path, detail::read_file(path).view(), options);
}

void detail::write_piece(const PointCloud& piece, CloudOutput& output) {
  check_positions(piece);
  check_encoding(output.encoding, output.codec.format.value(), output.file.path());
  output.warnings = metadata_warnings(piece, output.total_points, output.codec);
  output.codec.write(piece, output);
  output.written_points += piece.size();
}

void detail::write_each_piece(const PiecewiseCloud& cloud, CloudOutput& output) {
  cloud.for_each([&](const PointCloud& piece) { write_piece(piece, output); });
}

std::vector<std::string> write_cloud(OutputFile& file, const PointCloud& cloud, CloudFormat format,
                                     Encoding encoding) {
  detail::CloudOutput output{file, detail::codec_of(format), encoding, cloud.size()};
  detail::write_piece(cloud, output);
  detail::ScaleCheck scales(output.codec);
  scales.add(cloud);
  scales.add_warnings(output.warnings);
  return output.warnings;
}

std::vector<std::string> write_cloud(const fs::path& path, const PointCloud& cloud,
                                     Encoding encoding) {
  const CloudFormat format = output_format(path);
  OutputFile file(path);
  std::vector<std::string> warnings = write_cloud(file, cloud, format, encoding);
  file.commit();
  return warnings;
}

}  // namespace pumice
