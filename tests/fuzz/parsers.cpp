// Beyond not crashing, a cloud that was read must be writable, and must read back.

#include "parsers.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>

#include <pumice/error.hpp>
#include <pumice/io/labelling.hpp>
#include <pumice/io/metadata_bytes.hpp>
#include <pumice/model.hpp>
#include <pumice/views.hpp>

#include "io/format_table.hpp"
#include "io/mapped_file.hpp"
#include "io/numpy/npy_header.hpp"
#include "io/records.hpp"
#include "io/text.hpp"
#include "io/text_file.hpp"

namespace pumice::fuzz {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void broken(std::string_view promise, std::string_view text) {
  std::cerr << "broken promise: " << promise << ": " << detail::in_quotes(text, 500) << '\n';
  std::abort();
}

void check_utf8(std::string_view text) {
  if (detail::as_utf8(text) != text) broken("text is UTF-8", text);
}

void check_texts(const PointCloud& cloud) {
  const CloudMetadata& metadata = cloud.metadata();
  for (const Field& field : cloud.fields()) check_utf8(field.name);
  check_utf8(metadata.coordinate_system);
  std::ranges::for_each(metadata.comments, check_utf8);
  std::ranges::for_each(metadata.omitted, check_message);
  std::ranges::for_each(metadata.warnings, check_message);
}

/// Unless the writer gives a warning, the positions must come back exactly.
void check_copy(const PointCloud& cloud, const char* extension, Encoding encoding) {
  const fs::path path =
      fs::temp_directory_path() / ("pumice-fuzz-" + std::to_string(getpid()) + extension);
  const std::vector<std::string> warnings = write_cloud(path, cloud, encoding);
  std::ranges::for_each(warnings, check_message);
  PointCloud copy;
  try {
    copy = read_cloud(path);
  } catch (const Error& error) {
    broken("what was written reads back", error.what());
  }
  fs::remove(path);
  if (!warnings.empty()) return;
  if (copy.size() != cloud.size()) broken("every point is kept", extension);
  const bool is_quantized = std::string_view(extension).find(".la") != std::string_view::npos;
  for (const char* axis : {"x", "y", "z"}) {
    if (!is_quantized && detail::largest_change(cloud.at(axis), copy.at(axis)) != 0) {
      broken("positions are kept", extension);
    }
  }
}

/// The file's size picks the writer, so that a finding repeats.
void check_cloud(const PointCloud& cloud, std::size_t size) {
  using enum Encoding;
  constexpr auto outputs = std::to_array<std::pair<const char*, Encoding>>({
      {".ply", binary},
      {".ply", ascii},
      {".ply", big_endian},
      {".pcd", binary},
      {".pcd", ascii},
      {".pcd", compressed},
      {".npy", binary},
      {".csv", binary},
      {".xyz", binary},
      {".pts", binary},
      {".las", binary},
  });
  check_texts(cloud);
  cloud.positions();
  std::ranges::for_each(unit_warnings(cloud), check_message);
  const auto& [extension, encoding] = outputs[size % outputs.size()];
  check_copy(cloud, extension, encoding);
  if (cloud.metadata().format.starts_with("COPC")) check_copy(cloud, ".copc.laz", binary);
}

using Parse = std::function<PointCloud(detail::Pieces* pieces)>;

/// Empty if the file is refused.
std::vector<PointCloud> read_in_pieces(const Parse& parse) {
  static const detail::MappedFile any_file("/proc/self/exe");
  std::vector<PointCloud> parts;
  detail::Pieces pieces(any_file, 64, INT64_MAX,
                        [&](const PointCloud& piece, double /*done*/) { parts.push_back(piece); });
  try {
    parts.push_back(parse(&pieces));
  } catch (const Error& error) {
    check_message(error.what());
    parts.clear();
  }
  return parts;
}

void check_pieces(const std::vector<PointCloud>& parts, const PointCloud& whole) {
  if (parts.empty()) broken("a file that reads whole reads in pieces", "");
  std::int64_t first = 0;
  for (const PointCloud& part : parts) {
    if (part.fields().size() != whole.fields().size()) broken("pieces have every field", "");
    for (std::size_t i = 0; i < part.fields().size(); ++i) {
      const Field& field = part.fields()[i];
      const Tensor expected = slice(whole.fields()[i].values, 0, first, first + part.size());
      if (field.name != whole.fields()[i].name || field.values.dtype() != expected.dtype() ||
          part.size() != expected.size() || detail::largest_change(field.values, expected) != 0) {
        broken("pieces match the whole", field.name);
      }
    }
    first += part.size();
  }
  if (first != whole.size()) broken("pieces have every point", "");
}

/// One size in three is read in pieces too.
void check_parser(std::string_view bytes, const Parse& parse) {
  if (bytes.size() % 3 != 0) return check_cloud(parse(nullptr), bytes.size());
  const std::vector<PointCloud> parts = read_in_pieces(parse);
  check_pieces(parts, parse(nullptr));
}

/// The last byte picks the options, and most values give the defaults.
ReadOptions options_for(std::string_view bytes) {
  switch (bytes.empty() ? 0 : bytes.back()) {
    case 'A': return {.columns = {"_", "x", "y", "z"}};
    case 'B': return {.columns = {"z", "y", "x"}};
    case 'C': return {.delimiter = '/'};
    case 'D': return {.decimal = ','};
    default: return {};
  }
}

void ply(std::string_view bytes) {
  if (!detail::is_ply(bytes)) return;
  check_parser(bytes, [&](auto* pieces) { return detail::parse_ply(bytes, {}, pieces); });
}

void pcd(std::string_view bytes) {
  if (!detail::is_pcd(bytes)) return;
  check_parser(bytes, [&](auto* pieces) { return detail::parse_pcd(bytes, {}, pieces); });
}

void las(std::string_view bytes) {
  if (!detail::is_las(bytes)) return;
  check_parser(bytes, [&](auto* pieces) { return detail::parse_las(bytes, {}, pieces); });
}

void table(std::string_view bytes) {
  std::string storage;
  const std::string_view text = detail::without_text_encoding(bytes, storage);
  if (!detail::is_surely_text(text) && !detail::may_be_text(text)) return;
  const ReadOptions options = options_for(text);
  check_parser(bytes, [&](auto* pieces) { return detail::parse_table(text, options, pieces); });
}

void numpy(std::string_view bytes) {
  if (bytes.ends_with('T')) detail::parse_npy_array(bytes).contiguous();
  check_parser(bytes, [&](auto* pieces) {
    return detail::is_zip(bytes) ? detail::parse_npz(bytes, options_for(bytes), pieces)
                                 : detail::parse_npy_cloud(bytes, options_for(bytes), pieces);
  });
}

void scan(std::string_view bytes) {
  const auto parse = bytes.size() % 5 == 0 ? detail::parse_raw_scan<5> : detail::parse_raw_scan<4>;
  check_parser(bytes, [&](auto* pieces) { return parse(bytes, options_for(bytes), pieces); });
}

void model(std::string_view bytes) {
  const Model loaded = Model::from_bytes(std::as_bytes(std::span(bytes)));
  std::ranges::for_each(loaded.class_names(), check_message);
  std::ranges::for_each(loaded.output_names(), check_message);
  std::ranges::for_each(loaded.input_channels(), check_message);
}

void pickle(std::string_view bytes) {
  const std::string once = detail::metadata_to_bytes(detail::metadata_from_bytes(bytes));
  if (detail::metadata_to_bytes(detail::metadata_from_bytes(once)) != once) {
    broken("pickled metadata reads back", once);
  }
}

}  // namespace

void check_message(std::string_view text) {
  check_utf8(text);
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte < ' '; })) {
    broken("a message is one line", text);
  }
}

Parser find_parser(std::string_view name) {
  const std::map<std::string_view, Parser> parsers{
      {"ply", ply},     {"pcd", pcd},   {"las", las},     {"table", table},
      {"numpy", numpy}, {"scan", scan}, {"model", model}, {"pickle", pickle}};
  return parsers.contains(name) ? parsers.at(name) : nullptr;
}

}  // namespace pumice::fuzz
