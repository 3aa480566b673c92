#include <algorithm>
#include <set>

#include <liblzf/lzf.h>

#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/lines.hpp"
#include "io/numbers.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"
#include "io/text_file.hpp"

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
  std::vector<std::string> warnings;
  /// WIDTH times HEIGHT, if that is not POINTS.
  std::optional<std::int64_t> rival_points;
  /// Whether SIZE, TYPE or COUNT had the wrong length, so that the data must bear the fields out.
  bool has_guessed_fields = false;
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

void parse_fields(std::map<std::string, Words>& entries, PcdHeader& header) {
  const Words& names = entries[entries.contains("columns") ? "columns" : "fields"];
  // The oldest files have float32 alone, and do not say so.
  const auto listed = [&](const char* keyword, std::string_view usual) {
    Words words = entries.try_emplace(lower_case(keyword), names.size(), usual).first->second;
    if (words.size() == names.size()) return words;
    const std::string fault = join_text("header has ", names.size(), " FIELDS, but ", words.size(),
                                        " values for ", keyword);
    // Where all are alike, it does not matter which are missing or spare.
    const std::string_view value = words.empty() ? usual : words[0];
    if (std::ranges::count(words, value) != std::ssize(words)) fail(ErrorKind::file, "its ", fault);
    header.warnings.push_back(join_text("the ", fault, "; took ", in_quotes(value), " for each"));
    header.has_guessed_fields = true;
    return Words(names.size(), value);
  };
  const Words sizes = listed("SIZE", "4");
  const Words types = listed("TYPE", "F");
  const Words counts = listed("COUNT", "1");
  std::vector<PcdField>& fields = header.fields;
  std::int64_t values = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::string name = names[i] == "_" ? "_" : decode_name(names[i], fields, header.warnings);
    fields.push_back(
        {std::move(name), parse_type(types[i], sizes[i]), parse_count(counts[i], "COUNT")});
    check_field_count(fields.back().count);
    check_field_count(values += fields.back().count);
  }
  if (values == 0) fail(ErrorKind::file, "its header has no FIELDS");
}

void parse_extent(std::map<std::string, Words>& entries, PcdHeader& header) {
  const auto count = [&](const char* keyword, std::int64_t usual) {
    const Words& words = entries[lower_case(keyword)];
    if (words.empty()) return usual;
    std::int64_t value = 0;
    if (parse_number(words[0], DType::int64, &value) && value >= 0) return value;
    header.warnings.push_back(join_text("the header has ", in_quotes(words[0]), " for ", keyword,
                                        ", which is no count; left it out"));
    return usual;
  };
  PcdDetails& details = header.details;
  const std::int64_t points = count("POINTS", -1);
  details.width = count("WIDTH", points);
  details.height = count("HEIGHT", 1);
  if (details.width < 0) fail(ErrorKind::file, "its header has no count in WIDTH or POINTS");
  std::int64_t cells = 0;
  if (__builtin_mul_overflow(details.width, details.height, &cells)) cells = INT64_MAX;
  header.points = points >= 0 ? points : cells;
  if (cells != header.points) header.rival_points = cells;
}

/// Empty unless it is seven numbers.
std::string parse_viewpoint(const Words& words) {
  std::string text;
  for (const std::string_view word : words) {
    double value = 0;
    if (words.size() != 7 || !parse_number(word, DType::float64, &value)) return {};
    if (!text.empty()) text += ' ';
    append_number(text, DType::float64, &value);
    if (text.ends_with(".0")) text.resize(text.size() - 2);
  }
  return text;
}

PcdHeader parse_header(Lines& lines) {
  PcdHeader header;
  std::map<std::string, Words> entries;
  std::set<std::string> repeated;
  while (!entries.contains("data")) {
    if (!lines.next()) fail(ErrorKind::file, "it is truncated: the header has no DATA line");
    check_header_lines(lines.number());
    if (std::string_view line = lines.line(); line.starts_with('#')) {
      line.remove_prefix(std::min(line.find_first_not_of("# "), line.size()));
      if (!line.starts_with(".PCD")) header.comments.push_back(as_utf8(line));
      continue;
    }
    const std::string_view keyword = lines.word();
    const auto [entry, is_new] = entries.try_emplace(lower_case(keyword));
    Words& words = entry->second;
    if (!is_new) {
      const std::string warning = "the header repeats " + in_quotes(keyword) + "; took the last";
      if (repeated.insert(entry->first).second) header.warnings.push_back(warning);
      words.clear();
    }
    while (!lines.line().empty()) {
      words.push_back(lines.word());
      check_field_count(std::ssize(words));
    }
    if (entries.size() > 32) lines.fail_here("the header has no DATA line");
  }
  header.encoding = entries["data"].empty() ? "" : lower_case(entries["data"][0]);
  parse_fields(entries, header);
  parse_extent(entries, header);
  if (!entries.contains("viewpoint")) return header;
  if (std::string viewpoint = parse_viewpoint(entries["viewpoint"]); viewpoint.empty()) {
    header.warnings.emplace_back("the header's VIEWPOINT is not 7 numbers; left it out");
  } else {
    header.details.viewpoint = std::move(viewpoint);
  }
  return header;
}

[[noreturn]] void fail_truncated(const PcdHeader& header) {
  fail(ErrorKind::file, "it is truncated: the header declares ", header.points,
       " points, but the file ends sooner");
}

Columns read_ascii(const PcdHeader& header, Lines& lines, std::int64_t rows, ValueParser& values) {
  std::vector<const PcdField*> owners;
  for (const PcdField& field : header.fields) owners.insert(owners.end(), field.count, &field);
  if (rows > (std::ssize(lines.rest()) + 1) / (2 * std::ssize(owners))) {
    fail_truncated(header);
  }
  Columns columns;
  // Where each value of a row goes, or null for padding.
  std::vector<char*> targets;
  for (const PcdField* field : owners) {
    if (!field->is_padding()) columns.push_back(empty({rows}, field->dtype));
    targets.push_back(field->is_padding() ? nullptr : static_cast<char*>(columns.back().data()));
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    if (!lines.next()) fail_truncated(header);
    for (std::size_t i = 0; i < owners.size(); ++i) {
      const PcdField* field = owners[i];
      const std::string_view word = lines.word();
      if (word.empty() && lines.rest().empty()) fail_truncated(header);
      if (targets[i] == nullptr) continue;
      if (!values.parse(word, field->dtype, targets[i] + row * itemsize(field->dtype))) {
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

/// Where POINTS is not WIDTH times HEIGHT, the data decides between them.
void settle_count(PcdHeader& header, const Lines& lines, Pieces* pieces) {
  if (!header.rival_points) return;
  const std::string_view data = lines.rest();
  std::int64_t held = std::ssize(data) / point_bytes(header, true);
  if (header.encoding == "ascii") {
    held = count_rows(lines, pieces);
  } else if (header.encoding == "binary_compressed" && data.size() >= 8) {
    held = load<std::uint32_t>(data, 4) / std::max<std::int64_t>(point_bytes(header, false), 1);
  }
  PcdDetails& details = header.details;
  const std::string fault = join_text("the header's WIDTH ", details.width, " and HEIGHT ",
                                      details.height, " do not match its POINTS ", header.points);
  if (held == *header.rival_points) {
    header.points = held;
  } else {
    details.width = header.points;
    details.height = 1;
  }
  header.warnings.push_back(join_text(fault, "; took ", header.points, " for the count"));
}

/// Values at the end of the first row that no field takes are padding in every row.
void pad_ascii_rows(PcdHeader& header, Lines lines) {
  std::int64_t spare = lines.next() ? lines.count_words() : 0;
  check_field_count(spare);
  for (const PcdField& field : header.fields) spare -= field.count;
  if (spare <= 0 || header.has_guessed_fields) return;
  header.fields.push_back({"_", DType::float32, spare});
  header.warnings.push_back(join_text("left out the last ", spare,
                                      " value(s) of each row, which the header does not declare"));
}

/// Takes rows beyond the header's count as points, if they have as many values as those.
bool add_undeclared_rows(PcdHeader& header, Lines lines, Pieces* pieces) {
  std::int64_t values = 0;
  for (const PcdField& field : header.fields) values += field.count;
  std::int64_t rows = 0;
  for (; lines.next() && (rows < header.points || lines.count_words() == values); ++rows) {
    if (pieces != nullptr) pieces->passed(lines.rest());
  }
  if (rows <= header.points) return false;
  header.warnings.push_back(low_count_warning(header.points, rows));
  header.points = header.details.width = rows;
  header.details.height = 1;
  return true;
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

PointCloud read_text_points(PcdHeader& header, const Lines& start, Pieces* pieces) {
  pad_ascii_rows(header, start);
  // Counting the rows takes a pass, so it waits until some are left. Pieces cannot be taken back.
  if (pieces != nullptr) add_undeclared_rows(header, start, pieces);
  for (;;) {
    Lines lines = start;
    ValueParser values;
    PointCloud cloud =
        read_runs(pieces, header.points, 2 * point_bytes(header, true),
                  [&](std::int64_t /*first*/, std::int64_t rows) {
                    return name_fields(header, read_ascii(header, lines, rows, values));
                  });
    if (lines.next()) {
      if (pieces == nullptr && add_undeclared_rows(header, start, pieces)) continue;
      note_extra_lines(lines.number(), cloud.metadata());
    }
    values.report(header.warnings);
    return cloud;
  }
}

PointCloud read_binary_points(PcdHeader& header, std::string_view data, Pieces* pieces) {
  const std::int64_t stride = point_bytes(header, true);
  PointCloud cloud = read_runs(pieces, header.points, 2 * stride, [&](auto first, auto rows) {
    return name_fields(header, read_binary(header, data, first, rows));
  });
  // PCL pads a file with zeros.
  const std::string_view rest = data.substr(header.points * stride);
  if (rest.find_first_not_of(std::string_view("\0\r\n", 3)) == std::string_view::npos) return cloud;
  if (header.has_guessed_fields) {
    fail(ErrorKind::file, "its header's SIZE, TYPE and COUNT do not match its FIELDS or its data");
  }
  note_extra_bytes(rest.size(), cloud.metadata());
  return cloud;
}

}  // namespace

bool is_pcd(std::string_view bytes) {
  if (bytes.starts_with("# .PCD")) return true;
  Lines lines(bytes.substr(0, 1 << 16));
  // Other entries may come first, and some writers add lines of their own.
  constexpr int most_entries = 16;
  bool has_fields = false;
  bool may_start = true;
  for (int entries = 0; entries < most_entries && lines.next();) {
    const std::string keyword = lower_case(lines.word());
    if (keyword.starts_with('#')) continue;
    if (keyword == "fields" && may_start) return true;
    if (keyword == "data" && has_fields) return true;
    has_fields |= keyword == "fields" || keyword == "columns";
    may_start &= keyword == "version";
    ++entries;
  }
  return false;
}

PointCloud parse_pcd(std::string_view bytes, const ReadOptions& /*options*/, Pieces* pieces) {
  Lines lines(bytes);
  PcdHeader header = parse_header(lines);
  std::string& encoding = header.encoding;
  if (encoding != "ascii" && !encoding.starts_with("binary") && may_be_text(lines.rest())) {
    header.warnings.push_back("the header has " + in_quotes(encoding) +
                              " for DATA; read it as ascii");
    encoding = "ascii";
  }
  if (encoding != "ascii" && encoding != "binary" && encoding != "binary_compressed") {
    lines.fail_here("unknown DATA ", in_quotes(encoding),
                    "; expected ascii, binary or binary_compressed");
  }
  settle_count(header, lines, pieces);
  PointCloud cloud = encoding == "ascii" ? read_text_points(header, lines, pieces)
                     : encoding == "binary"
                         ? read_binary_points(header, lines.rest(), pieces)
                         : name_fields(header, read_compressed(header, lines.rest(), pieces));
  CloudMetadata& metadata = cloud.metadata();
  metadata.format = "PCD, " + encoding;
  metadata.comments = header.comments;
  metadata.warnings.insert(metadata.warnings.begin(), header.warnings.begin(),
                           header.warnings.end());
  SourceDetails details{header.points, {}, header.details, {}};
  if (pieces == nullptr && std::min(header.details.width, header.details.height) > 1) {
    // A copy of all positions would slow reading down, and a sample shows a grid's order.
    details.order = record_order(cloud, header.points / 4096 + 1);
  }
  metadata.details = std::make_shared<SourceDetails>(std::move(details));
  return cloud;
}

}  // namespace pumice::detail
