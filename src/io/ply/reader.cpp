// The body of a PLY file. The vertices' scalar properties become fields; all else is kept for the
// PLY writer.

#include <algorithm>
#include <array>

#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/numbers.hpp"
#include "io/ply/header.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// For each property of an element, where its values go. Null for `kept_rows`.
using Targets = std::vector<char*>;

[[noreturn]] void fail_truncated(const PlyElement& element) {
  fail(ErrorKind::file, "it is truncated: the header declares ", element.count, " ",
       in_quotes(element.name), " elements, but the file ends sooner");
}

/// The size of a binary row whose lists are all empty.
std::int64_t least_row_bytes(const PlyElement& element) {
  std::int64_t bytes = 0;
  for (const PlyProperty& property : element.properties) {
    bytes += itemsize(property.length_dtype.value_or(property.dtype));
  }
  return bytes;
}

bool has_lists(const PlyElement& element) {
  return std::ranges::any_of(element.properties,
                             [](const PlyProperty& p) { return p.length_dtype.has_value(); });
}

class AsciiBody {
 public:
  /// In a wrapped body, lines may end anywhere between values.
  explicit AsciiBody(const Lines& lines, bool is_wrapped = false)
      : lines_(lines), is_wrapped_(is_wrapped) {}

  /// A value takes a digit and a separator at least.
  std::int64_t most_rows(const PlyElement& element) const {
    return (std::ssize(lines_.line()) + std::ssize(lines_.rest()) + 2) /
           (2 * std::ssize(element.properties));
  }

  std::string_view rest() const { return lines_.rest(); }
  void skip_rest() { lines_ = Lines(""); }

  void read(PlyElement& element, std::int64_t rows, const Targets& targets) {
    for (std::int64_t row = 0; row < rows; ++row) {
      if (!is_wrapped_ && !lines_.next()) fail_truncated(element);
      for (std::size_t i = 0; i < targets.size(); ++i) {
        const PlyProperty& property = element.properties[i];
        const std::string_view word = take_word(element, property);
        if (property.length_dtype) {
          std::uint64_t length = 0;
          parse(word, DType::uint64, property, &length);
          keep(word, *property.length_dtype, property, element);
          for (; length > 0; --length) {
            keep(take_word(element, property), property.dtype, property, element);
          }
        } else if (targets[i] == nullptr) {
          keep(word, property.dtype, property, element);
        } else {
          parse(word, property.dtype, property, targets[i] + row * itemsize(property.dtype));
        }
      }
      if (!is_wrapped_ && !lines_.line().empty()) {
        lines_.fail_here("found ", in_quotes(lines_.line()), " after the ", targets.size(),
                         " properties that the header declares for ", in_quotes(element.name));
      }
    }
  }

  void finish(CloudMetadata& metadata) {
    if (lines_.next()) note_extra_lines(lines_.number(), metadata);
    values_.report(metadata.warnings);
    metadata.format = "PLY, ASCII";
  }

 private:
  std::string_view take_word(const PlyElement& element, const PlyProperty& property) {
    if (is_wrapped_ && lines_.line().empty()) lines_.next();
    const std::string_view word = lines_.word();
    if (word.empty()) {
      if (lines_.rest().empty()) fail_truncated(element);
      lines_.fail_here("the row ends before property ", in_quotes(property.name), " of ",
                       in_quotes(element.name));
    }
    return word;
  }

  void parse(std::string_view word, DType dtype, const PlyProperty& property, void* target) {
    if (values_.parse(word, dtype, target)) return;
    const bool has_comma = word.find_first_of(",;") != std::string_view::npos;
    lines_.fail_here("expected ", dtype_name(dtype), " for property ", in_quotes(property.name),
                     ", but found ", in_quotes(word),
                     has_comma ? "; PLY needs decimal points, and spaces between values" : "");
  }

  void keep(std::string_view word, DType dtype, const PlyProperty& property, PlyElement& element) {
    alignas(double) std::array<char, 8> value{};
    parse(word, dtype, property, value.data());
    element.kept_rows.append(value.data(), itemsize(dtype));
  }

  Lines lines_;
  bool is_wrapped_;
  ValueParser values_;
};

class BinaryBody {
 public:
  BinaryBody(std::string_view bytes, bool is_big_endian)
      : bytes_(bytes), is_big_endian_(is_big_endian) {}

  std::int64_t most_rows(const PlyElement& element) const {
    return std::ssize(bytes_) / least_row_bytes(element);
  }

  std::string_view rest() const { return bytes_; }
  void skip_rest() { bytes_ = {}; }

  void read(PlyElement& element, std::int64_t rows, const Targets& targets) {
    if (has_lists(element) || !is_vertex(element)) {
      read_by_row(element, rows, targets);
    } else {
      read_by_column(element, rows, targets);
    }
  }

  void finish(CloudMetadata& metadata) const {
    if (bytes_.find_first_not_of(" \r\n") != std::string_view::npos) {
      note_extra_bytes(bytes_.size(), metadata);
    }
    metadata.format = is_big_endian_ ? "PLY, binary, big-endian" : "PLY, binary";
  }

 private:
  const char* take(const PlyElement& element, std::uint64_t count, std::int64_t size) {
    if (count > bytes_.size() / size) fail_truncated(element);
    const char* first = bytes_.data();
    bytes_.remove_prefix(count * size);
    return first;
  }

  void read_by_column(const PlyElement& element, std::int64_t rows, const Targets& targets) {
    const std::int64_t stride = least_row_bytes(element);
    std::vector<RecordPart> parts;
    std::int64_t offset = 0;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const DType dtype = element.properties[i].dtype;
      parts.push_back({offset, {dtype, is_big_endian_}, targets[i]});
      offset += itemsize(dtype);
    }
    unpack_records(take(element, rows, stride), rows, stride, parts);
  }

  void read_by_row(PlyElement& element, std::int64_t rows, const Targets& targets) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::size_t i = 0; i < targets.size(); ++i) {
        const PlyProperty& property = element.properties[i];
        const int size = itemsize(property.dtype);
        const std::uint64_t count = property.length_dtype ? take_length(element, property) : 1;
        const char* values = take(element, count, size);
        char* target =
            targets[i] != nullptr ? targets[i] + row * size : keep(element, count * size);
        unpack(values, count, size, {property.dtype, is_big_endian_}, target);
      }
    }
  }

  /// Makes room for more kept values.
  static char* keep(PlyElement& element, std::size_t bytes) {
    element.kept_rows.append(bytes, '\0');
    return element.kept_rows.data() + element.kept_rows.size() - bytes;
  }

  std::uint64_t take_length(PlyElement& element, const PlyProperty& property) {
    const DType dtype = *property.length_dtype;
    const int size = itemsize(dtype);
    std::uint64_t length = 0;
    unpack(take(element, 1, size), 1, size, {dtype, is_big_endian_}, &length);
    if (!is_unsigned(dtype) && length >> (8 * size - 1) != 0) {
      fail(ErrorKind::file, "it is damaged: a list ", in_quotes(property.name),
           " has a negative length");
    }
    std::memcpy(keep(element, size), &length, size);
    return length;
  }

  std::string_view bytes_;
  bool is_big_endian_;
};

/// Adds a field for each scalar property, whose values are still to be read.
Targets add_fields(const PlyElement& vertices, std::int64_t rows, PointCloud& cloud) {
  Targets targets;
  for (const PlyProperty& property : vertices.properties) {
    if (property.length_dtype) {
      targets.push_back(nullptr);
    } else {
      const Tensor values = empty({rows}, property.dtype);
      cloud.add(property.name, values);
      targets.push_back(static_cast<char*>(values.data()));
    }
  }
  return targets;
}

/// What no field holds is kept in a string, which grows by doubling. A number in it takes about as
/// many bytes as in the file.
void require_room_to_keep(const PlyElement& element, std::string_view rest, const Pieces& pieces) {
  constexpr double copies = 3;
  auto bytes = static_cast<double>(element.count * least_row_bytes(element));
  if (has_lists(element) && element.count > 0) bytes += static_cast<double>(rest.size());
  pieces.require(copies * bytes, join_text("its ", in_quotes(element.name), " elements"));
}

template <class Body>
void read_element(PlyElement& element, Body& body, Pieces* pieces, PointCloud& cloud) {
  if (element.count > body.most_rows(element)) fail_truncated(element);
  if (pieces != nullptr && (has_lists(element) || !is_vertex(element))) {
    require_room_to_keep(element, body.rest(), *pieces);
  }
  if (!is_vertex(element)) {
    return body.read(element, element.count, Targets(element.properties.size()));
  }
  const auto read = [&](std::int64_t /*first*/, std::int64_t rows) {
    PointCloud piece;
    body.read(element, rows, add_fields(element, rows, piece));
    return piece;
  };
  cloud = read_runs(has_lists(element) ? nullptr : pieces, element.count,
                    8 * std::ssize(element.properties), read);
  std::erase_if(element.properties, [](const PlyProperty& p) { return !p.length_dtype; });
}

template <class Body>
PointCloud read_body(PlyHeader header, Body body, Pieces* pieces) {
  if (std::ranges::none_of(header.elements, is_vertex)) {
    fail(ErrorKind::file, "it has 0 elements named 'vertex'; expected one");
  }
  PointCloud cloud;
  const auto details = std::make_shared<SourceDetails>();
  for (PlyElement& element : header.elements) {
    if (element.properties.empty()) continue;
    const bool has_points = !cloud.fields().empty();
    try {
      read_element(element, body, pieces, cloud);
    } catch (const Error& error) {
      if (!has_points || error.kind() != ErrorKind::file) throw;
      const std::string part = join_text(in_quotes(element.name), " elements and all after them");
      cloud.metadata().omitted.push_back(part);
      header.warnings.push_back(join_text("read the ", details->points,
                                          " vertices that the header declares, but not the ", part,
                                          ": ", error.what()));
      body.skip_rest();
      break;
    }
    if (is_vertex(element)) details->points = element.count;
    if (!element.kept_rows.empty()) details->ply_elements.push_back(std::move(element));
  }
  if (pieces == nullptr && !details->ply_elements.empty()) details->order = record_order(cloud);
  cloud.metadata().warnings = header.warnings;
  body.finish(cloud.metadata());
  cloud.metadata().comments = header.comments;
  cloud.metadata().details = details;
  return cloud;
}

/// Whether the first line is no row, though there are just as many values as the header declares.
bool is_wrapped(const PlyHeader& header, Lines lines, Pieces* pieces) {
  double declared = 0;
  for (const PlyElement& element : header.elements) {
    if (element.count == 0 || element.properties.empty()) continue;
    if (has_lists(element)) return false;
    if (declared == 0 && (!lines.next() || lines.count_words() == std::ssize(element.properties)))
      return false;
    declared += static_cast<double>(element.count) * static_cast<double>(element.properties.size());
  }
  if (declared == 0) return false;
  std::int64_t held = lines.count_words();
  while (lines.next()) {
    held += lines.count_words();
    if (pieces != nullptr) pieces->passed(lines.rest());
  }
  return static_cast<double>(held) == declared;
}

/// Rows beyond the header's counts are vertices, if they lie where those do and have their form.
bool add_undeclared_vertices(PlyHeader& header, Lines lines, Pieces* pieces) {
  std::int64_t spare = count_rows(lines, pieces);
  for (const PlyElement& element : header.elements) {
    if (!element.properties.empty()) spare -= std::min(spare, element.count);
  }
  const auto vertices = std::ranges::find_if(header.elements, is_vertex);
  if (spare == 0 || vertices == header.elements.end() || has_lists(*vertices)) return false;
  const auto next = [&] {
    if (pieces != nullptr) pieces->passed(lines.rest());
    return lines.next();
  };
  bool may_be_faces = false;
  for (auto element = header.elements.begin(); element != header.elements.end(); ++element) {
    if (element->properties.empty()) continue;
    may_be_faces |= element > vertices;
    for (std::int64_t row = 0; element <= vertices && row < element->count && next();) ++row;
  }
  const auto is_vertex_row = [&] {
    double first = 0;
    const std::int64_t words = lines.count_words();
    const bool is_number = parse_number(lines.word(), DType::float64, &first);
    // A face starts with the number of its corners.
    const bool is_face = may_be_faces && first == static_cast<double>(words - 1);
    return words == std::ssize(vertices->properties) && is_number && !is_face;
  };
  std::int64_t added = 0;
  while (added < spare && next() && is_vertex_row()) ++added;
  if (added == 0) return false;
  header.warnings.push_back(low_count_warning(vertices->count, vertices->count + added));
  vertices->count += added;
  return true;
}

}  // namespace

PointCloud parse_ply(std::string_view bytes, const ReadOptions& /*options*/, Pieces* pieces) {
  Lines lines(bytes);
  PlyHeader header = parse_ply_header(lines);
  if (header.encoding != Encoding::ascii) {
    return read_body(header, BinaryBody(lines.rest(), header.encoding == Encoding::big_endian),
                     pieces);
  }
  if (is_wrapped(header, lines, pieces)) {
    header.warnings.emplace_back("its lines do not match its rows; read the values in order");
    return read_body(header, AsciiBody(lines, /*is_wrapped=*/true), pieces);
  }
  // Counting the rows takes a pass, so it waits for a sign of trouble. Pieces cannot be taken back.
  if (pieces != nullptr) {
    add_undeclared_vertices(header, lines, pieces);
  } else if (PointCloud cloud = read_body(header, AsciiBody(lines), pieces);
             cloud.metadata().omitted.empty() || !add_undeclared_vertices(header, lines, pieces)) {
    return cloud;
  }
  return read_body(header, AsciiBody(lines), pieces);
}

}  // namespace pumice::detail
