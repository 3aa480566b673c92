#include <algorithm>

#include <liblzf/lzf.h>

#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/lines.hpp"
#include "io/numbers.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

struct PcdField {
  std::string name;
  DType dtype = DType::float32;
  std::int64_t count = 1;

  bool is_padding() const { return name == "_"; }
  std::int64_t bytes() const { return count * itemsize(dtype); }
};

struct PcdHeader {
  std::vector<PcdField> fields;
  std::int64_t points = 0;
  std::string encoding;
  std::vector<std::string> comments;
  PcdDetails details;
};

/// One for each value of a point, padding aside.
using Columns = std::vector<Tensor>;
using Words = std::vector<std::string_view>;

std::int64_t parse_count(std::string_view word, std::string_view keyword) {
  std::int64_t count = 0;
  if (!parse_number(word, DType::int64, &count) || count < 0) {
    fail(ErrorKind::file, "its header has ", in_quotes(word), " for ", keyword,
         "; expected a count");
  }
  return count;
}

DType parse_type(std::string_view type, std::string_view size) {
  const std::int64_t bytes = parse_count(size, "SIZE");
  const auto dtype = dtype_of_code(lower_case(type) + std::to_string(bytes));
  if (dtype && dtype != DType::bool_) return *dtype;
  fail(ErrorKind::file, "its header has the unknown TYPE ", in_quotes(type), " of SIZE ", bytes);
}

std::vector<PcdField> parse_fields(std::map<std::string, Words>& entries) {
  const Words& names = entries[entries.contains("columns") ? "columns" : "fields"];
  // The oldest files have float32 alone, and do not say so.
  const auto listed = [&](const char* keyword, std::string_view usual) {
    const Words words = entries.try_emplace(lower_case(keyword), names.size(), usual).first->second;
    if (words.size() != names.size()) {
      fail(ErrorKind::file, "its header has ", names.size(), " FIELDS, but ", words.size(),
           " values for ", keyword);
    }
    return words;
  };
  const Words sizes = listed("SIZE", "4");
  const Words types = listed("TYPE", "F");
  const Words counts = listed("COUNT", "1");
  std::vector<PcdField> fields;
  std::int64_t values = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    fields.push_back({decode_name(names[i], fields), parse_type(types[i], sizes[i]),
                      parse_count(counts[i], "COUNT")});
    check_field_count(fields.back().count);
    check_field_count(values += fields.back().count);
  }
  if (values == 0) fail(ErrorKind::file, "its header has no FIELDS");
  return fields;
}

void parse_extent(std::map<std::string, Words>& entries, PcdHeader& header) {
  const auto count = [&](const char* keyword, std::int64_t usual) {
    const Words& words = entries[lower_case(keyword)];
    return words.empty() ? usual : parse_count(words[0], keyword);
  };
  PcdDetails& details = header.details;
  const std::int64_t points = count("POINTS", -1);
  details.width = count("WIDTH", points);
  details.height = count("HEIGHT", 1);
  if (details.width < 0) fail(ErrorKind::file, "its header has neither WIDTH nor POINTS");
  if (__builtin_mul_overflow(details.width, details.height, &header.points) ||
      (points >= 0 && points != header.points)) {
    fail(ErrorKind::file, "its header's WIDTH ", details.width, " and HEIGHT ", details.height,
         " do not match its POINTS");
  }
}

std::string parse_viewpoint(const Words& words) {
  std::string text;
  for (const std::string_view word : words) {
    double value = 0;
    if (words.size() != 7 || !parse_number(word, DType::float64, &value)) {
      fail(ErrorKind::file, "its header's VIEWPOINT is not 7 numbers");
    }
    if (!text.empty()) text += ' ';
    append_number(text, DType::float64, &value);
    if (text.ends_with(".0")) text.resize(text.size() - 2);
  }
  return text;
}

PcdHeader parse_header(Lines& lines) {
  PcdHeader header;
  std::map<std::string, Words> entries;
  while (!entries.contains("data")) {
    if (!lines.next()) fail(ErrorKind::file, "it is truncated: the header has no DATA line");
    check_header_lines(lines.number());
    if (std::string_view line = lines.line(); line.starts_with('#')) {
      line.remove_prefix(std::min(line.find_first_not_of("# "), line.size()));
      if (!line.starts_with(".PCD")) header.comments.push_back(as_utf8(line));
      continue;
    }
    Words& words = entries[lower_case(lines.word())];
    while (!lines.line().empty()) {
      words.push_back(lines.word());
      check_field_count(std::ssize(words));
    }
    if (entries.size() > 32) lines.fail_here("the header has no DATA line");
  }
  header.encoding = entries["data"].empty() ? "" : lower_case(entries["data"][0]);
  header.fields = parse_fields(entries);
  parse_extent(entries, header);
  if (!entries["viewpoint"].empty())
    header.details.viewpoint = parse_viewpoint(entries["viewpoint"]);
  return header;
}

[[noreturn]] void fail_truncated(const PcdHeader& header) {
  fail(ErrorKind::file, "it is truncated: the header declares ", header.points,
       " points, but the file ends sooner");
}

Columns read_ascii(const PcdHeader& header, Lines& lines, std::int64_t rows) {
  std::vector<const PcdField*> owners;
  for (const PcdField& field : header.fields) owners.insert(owners.end(), field.count, &field);
  if (rows > (std::ssize(lines.rest()) + 1) / (2 * std::ssize(owners))) {
    fail_truncated(header);
  }
  Columns columns;
  for (const PcdField* field : owners) {
    if (!field->is_padding()) columns.push_back(empty({rows}, field->dtype));
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    if (!lines.next()) fail_truncated(header);
    const Tensor* column = columns.data();
    for (const PcdField* field : owners) {
      const std::string_view word = lines.word();
      if (word.empty() && lines.rest().empty()) fail_truncated(header);
      if (field->is_padding()) continue;
      char* target = static_cast<char*>(column++->data()) + row * itemsize(field->dtype);
      if (!parse_number(word, field->dtype, target)) {
        lines.fail_here("expected ", field->dtype, " for field ", in_quotes(field->name),
                        ", but found ", word.empty() ? "the row's end" : in_quotes(word));
      }
    }
    if (!lines.line().empty()) {
      lines.fail_here("found ", in_quotes(lines.line()), " after the ", owners.size(),
                      " values that the header declares");
    }
  }
  return columns;
}

std::int64_t point_bytes(const PcdHeader& header, bool with_padding) {
  std::int64_t bytes = 0;
  for (const PcdField& field : header.fields) {
    if (with_padding || !field.is_padding()) bytes += field.bytes();
  }
  return bytes;
}

Columns read_binary(const PcdHeader& header, std::string_view data, std::int64_t first,
                    std::int64_t rows) {
  const std::int64_t stride = point_bytes(header, true);
  if (header.points > std::ssize(data) / stride) fail_truncated(header);
  Columns columns;
  std::vector<RecordPart> parts;
  std::int64_t offset = 0;
  for (const PcdField& field : header.fields) {
    for (std::int64_t i = 0; i < field.count; ++i, offset += itemsize(field.dtype)) {
      if (field.is_padding()) continue;
      columns.push_back(empty({rows}, field.dtype));
      parts.push_back({offset, {field.dtype}, columns.back().data()});
    }
  }
  const char* records = data.data() + first * stride;
  unpack_records(records, rows, stride, parts);
  return columns;
}

/// Compressed data holds one whole field after another, and usually no padding.
Columns read_compressed(const PcdHeader& header, std::string_view data, const Pieces* pieces) {
  // The longest match takes 3 bytes and gives 264.
  constexpr std::int64_t best_ratio = 88;
  if (header.points == 0) return read_binary(header, data, 0, 0);
  if (data.size() < 8) fail_truncated(header);
  const std::int64_t packed = load<std::uint32_t>(data, 0);
  const std::int64_t size = load<std::uint32_t>(data, 4);
  if (packed > std::ssize(data) - 8) fail_truncated(header);
  const std::int64_t stride = size / header.points;
  const bool has_padding = stride == point_bytes(header, true);
  if (size == 0 || size % header.points != 0 || size > best_ratio * packed ||
      stride != point_bytes(header, has_padding)) {
    fail(ErrorKind::file, "it is damaged: its compressed size does not match its header");
  }
  if (pieces != nullptr) pieces->require(static_cast<double>(packed + size), "compressed PCD");
  // Pages that the data never reaches take no memory.
  const auto plain = std::make_unique_for_overwrite<char[]>(size);
  if (lzf_decompress(data.data() + 8, packed, plain.get(), size) != size) {
    fail(ErrorKind::file, "it is damaged: its points cannot be decompressed");
  }
  Columns columns;
  const char* first = plain.get();
  for (const PcdField& field : header.fields) {
    for (std::int64_t i = 0; i < field.count && !field.is_padding(); ++i) {
      columns.push_back(unpack_column(first + i * itemsize(field.dtype), header.points,
                                      field.bytes(), {field.dtype}));
    }
    if (has_padding || !field.is_padding()) first += header.points * field.bytes();
  }
  return columns;
}

/// A packed colour's bytes are blue, green, red and alpha, whatever its declared type.
void add_colors(const Tensor& packed, bool has_alpha, PointCloud& cloud) {
  const auto add = [&](const char* name, int byte) {
    const char* first = element_at(packed, 0) + (packed.size() > 0 ? byte : 0);
    cloud.add(name, unpack_column(first, packed.size(), 4, {DType::uint8}));
  };
  add("red", 2);
  add("green", 1);
  add("blue", 0);
  if (has_alpha) add("alpha", 3);
}

PointCloud name_fields(PcdHeader& header, const Columns& columns) {
  const auto has = [&](std::string_view name) {
    return std::ranges::count(header.fields, name, &PcdField::name) > 0;
  };
  bool has_channels = has("red") || has("green") || has("blue");
  PointCloud cloud;
  const Tensor* column = columns.data();
  for (const PcdField& field : header.fields) {
    if (field.is_padding()) continue;
    const bool is_color = (field.name == "rgb" || field.name == "rgba") && field.count == 1;
    if (is_color && field.bytes() == 4 && !has_channels && (field.name == "rgb" || !has("alpha"))) {
      add_colors(*column++, field.name == "rgba", cloud);
      has_channels = true;
    } else if (field.count == 1) {
      cloud.add(field.name, *column++);
    } else {
      for (std::int64_t i = 0; i < field.count; ++i) {
        cloud.add(join_text(field.name, '_', i), *column++);
      }
      header.details.arrays[field.name + "_0"] = {field.name, field.count};
    }
  }
  return cloud;
}

}  // namespace

bool is_pcd(std::string_view bytes) {
  if (bytes.starts_with("# .PCD")) return true;
  Lines lines(bytes.substr(0, 1 << 16));
  while (lines.next() && lines.line().starts_with('#')) continue;
  std::string keyword = lower_case(lines.word());
  while ((keyword == "version" || keyword.starts_with('#')) && lines.next()) {
    keyword = lower_case(lines.word());
  }
  return keyword == "fields";
}

PointCloud parse_pcd(std::string_view bytes, const ReadOptions& /*options*/, Pieces* pieces) {
  Lines lines(bytes);
  PcdHeader header = parse_header(lines);
  const std::string& encoding = header.encoding;
  if (encoding != "ascii" && encoding != "binary" && encoding != "binary_compressed") {
    lines.fail_here("unknown DATA ", in_quotes(encoding),
                    "; expected ascii, binary or binary_compressed");
  }
  const auto read = [&](std::int64_t first, std::int64_t rows) {
    return name_fields(header, encoding == "ascii" ? read_ascii(header, lines, rows)
                               : encoding == "binary"
                                   ? read_binary(header, lines.rest(), first, rows)
                                   : read_compressed(header, lines.rest(), pieces));
  };
  PointCloud cloud = read_runs(encoding == "binary_compressed" ? nullptr : pieces, header.points,
                               2 * point_bytes(header, true), read);
  if (encoding == "ascii" && lines.next()) {
    lines.fail_here("more rows follow than the header's POINTS declares");
  }
  CloudMetadata& metadata = cloud.metadata();
  metadata.format = "PCD, " + encoding;
  if (encoding == "binary") {
    // PCL pads a file with zeros.
    const std::string_view rest = lines.rest().substr(header.points * point_bytes(header, true));
    if (rest.find_first_not_of(std::string_view("\0\r\n", 3)) != std::string_view::npos) {
      metadata.omitted.push_back(
          join_text("last ", rest.size(), " bytes, which the header does not describe"));
    }
  }
  metadata.comments = header.comments;
  metadata.details =
      std::make_shared<SourceDetails>(SourceDetails{header.points, {}, header.details, {}});
  return cloud;
}

}  // namespace pumice::detail
