#include "io/numpy/npy_header.hpp"

#include <array>
#include <charconv>
#include <cstdio>
#include <cstring>

#include <utf8.h>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::string_view signature = "\x93NUMPY";
constexpr std::size_t longest_header = 1 << 20;

/// A value in the part of Python's syntax that a .npy header is written in.
struct PythonLiteral {
  enum class Kind : std::uint8_t { integer, string, sequence };

  Kind kind = Kind::integer;
  /// Never negative. True and False are 1 and 0.
  std::int64_t integer = 0;
  /// In UTF-8.
  std::string string;
  /// A tuple's or a list's items, or a dict's keys and values in turn.
  std::vector<PythonLiteral> items;
};

using Kind = PythonLiteral::Kind;

class LiteralParser {
 public:
  /// `text` is UTF-8 in version 3 of .npy, and Latin-1 in earlier versions.
  LiteralParser(std::string_view text, bool is_utf8) : rest_(text), is_utf8_(is_utf8) {}

  PythonLiteral value(int depth) {
    constexpr int deepest = 32;
    if (depth > deepest) fail(ErrorKind::file, "its header nests deeper than ", deepest, " levels");
    PythonLiteral result;
    if (take("(")) return sequence(")", depth);
    if (take("[")) return sequence("]", depth);
    if (take("{")) return sequence("}", depth);
    if (take("'") || take("u'")) return string('\'');
    if (take("\"")) return string('"');
    if (take("True")) {
      result.integer = 1;
    } else if (!take("False")) {
      result.integer = number(rest_.size(), 10);
      take("L");  // Python 2 marked long integers.
    }
    return result;
  }

 private:
  [[noreturn]] void fail_here() const {
    fail(ErrorKind::file, "its header is damaged at ", in_quotes(rest_, 20));
  }

  bool take(std::string_view token) {
    while (rest_.starts_with(' ') || rest_.starts_with('\n')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  char take_character() {
    if (rest_.empty()) fail_here();
    const char character = rest_.front();
    rest_.remove_prefix(1);
    return character;
  }

  std::int64_t number(std::size_t most_digits, int base) {
    const std::string_view digits = rest_.substr(0, most_digits);
    std::int64_t result = 0;
    const auto [stop, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), result, base);
    if (error != std::errc() || result < 0) fail_here();
    rest_.remove_prefix(stop - digits.data());
    return result;
  }

  PythonLiteral sequence(std::string_view closer, int depth) {
    PythonLiteral result;
    result.kind = Kind::sequence;
    while (!take(closer)) {
      result.items.push_back(value(depth + 1));
      if (take(closer)) break;
      if (!take(",") && !take(":")) fail_here();
    }
    return result;
  }

  std::uint32_t escape() {
    switch (const char letter = take_character()) {
      case 'n': return '\n';
      case 'r': return '\r';
      case 't': return '\t';
      case 'x': return number(2, 16);
      case 'u': return number(4, 16);
      case 'U': return number(8, 16);
      default: return static_cast<unsigned char>(letter);
    }
  }

  PythonLiteral string(char quote) {
    PythonLiteral result;
    result.kind = Kind::string;
    for (char character = take_character(); character != quote; character = take_character()) {
      if (character == '\\') {
        const std::uint32_t code = escape();
        if (code > 0x10ffff) fail_here();
        utf8::unchecked::append(code, std::back_inserter(result.string));
      } else if (is_utf8_) {
        result.string += character;
      } else {
        utf8::append(static_cast<unsigned char>(character), result.string);
      }
    }
    result.string = as_utf8(result.string);
    return result;
  }

  std::string_view rest_;
  bool is_utf8_;
};

void expect(bool condition, std::string_view key) {
  if (!condition) fail(ErrorKind::file, "its header has no valid '", key, "'");
}

const PythonLiteral& lookup(const PythonLiteral& dict, std::string_view key) {
  std::size_t i = 0;
  while (i + 1 < dict.items.size() && dict.items[i].string != key) i += 2;
  expect(i + 1 < dict.items.size(), key);
  return dict.items[i + 1];
}

Shape parse_shape(const PythonLiteral& tuple) {
  expect(tuple.kind == Kind::sequence, "shape");
  Shape shape;
  for (const PythonLiteral& size : tuple.items) {
    expect(size.kind == Kind::integer, "shape");
    shape.push_back(size.integer);
  }
  return shape;
}

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) {
      fail(ErrorKind::file, "its header declares the impossible shape ", shape);
    }
  }
  return count;
}

void add_scalar(const std::string& name, const std::string& code, NpyLayout& layout) {
  constexpr std::size_t longest_code = 32;
  expect(code.size() <= longest_code, "descr");
  std::string_view rest = code;
  if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
  expect(!rest.empty(), "descr");
  if (rest[0] == 'O') {
    fail(ErrorKind::file, "it holds pickled Python objects; save an array of numbers");
  }
  std::uint32_t size = 0;
  expect(std::from_chars(rest.data() + 1, rest.data() + rest.size(), size).ec == std::errc(),
         "descr");

  NpyMember member{name, code, std::nullopt, layout.record_bytes};
  if (const auto dtype = dtype_of_code(rest)) member.type = StoredType{*dtype, code[0] == '>'};
  layout.members.push_back(std::move(member));
  layout.record_bytes += std::int64_t{size} * (rest[0] == 'U' ? 4 : 1);
}

/// Each field is (name, description) or (name, description, shape); a name may be (title, name).
/// `visited` bounds the work that nested sub-arrays can ask for.
void add_members(const std::string& name, const PythonLiteral& description, NpyLayout& layout,
                 std::int64_t& visited) {
  if (++visited > 4 * max_fields || name.size() > longest_npy_name) {
    fail(ErrorKind::file, "its records may have ", max_fields, " values at most, with names of ",
         longest_npy_name, " bytes at most");
  }
  if (description.kind == Kind::string) {
    add_scalar(name, description.string, layout);
    return;
  }
  expect(description.kind == Kind::sequence, "descr");
  for (const PythonLiteral& field : description.items) {
    const auto& parts = field.items;
    expect(parts.size() == 2 || parts.size() == 3, "descr");
    const std::string& own =
        parts[0].items.empty() ? parts[0].string : parts[0].items.back().string;
    const std::string full = name.empty() || own.empty() ? own : join_text(name, '_', own);
    const std::int64_t count = parts.size() == 3 ? element_count(parse_shape(parts[2])) : 1;
    expect(count > 0, "descr");
    for (std::int64_t i = 0; i < count; ++i) {
      add_members(count == 1 ? full : join_text(full, '_', i), parts[1], layout, visited);
    }
  }
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(signature); }

std::size_t npy_front_bytes(std::string_view start) {
  constexpr std::size_t fixed = 12;
  if (start.size() < fixed) return fixed;
  const std::size_t length =
      start[6] == 1 ? load<std::uint16_t>(start, 8) : load<std::uint32_t>(start, 8);
  return fixed + (length <= longest_header ? length : 0);
}

NpyLayout parse_npy_front(std::string_view bytes) {
  if (!is_npy(bytes)) fail(ErrorKind::file, "it does not start with NumPy's signature");
  if (bytes.size() < 12) fail(ErrorKind::file, "it is truncated within its header");
  const int version = static_cast<unsigned char>(bytes[6]);
  if (version < 1 || version > 3) {
    fail(ErrorKind::file, "it has .npy version ", version, "; expected 1, 2 or 3");
  }
  const std::size_t start = version == 1 ? 10 : 12;
  std::uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 8, start - 8);
  if (length > longest_header) {
    fail(ErrorKind::file, "its header has ", length, " bytes; the limit is ", longest_header);
  }
  if (length > bytes.size() - start) fail(ErrorKind::file, "it is truncated within its header");

  const PythonLiteral dict = LiteralParser(bytes.substr(start, length), version == 3).value(0);
  NpyLayout layout;
  layout.shape = parse_shape(lookup(dict, "shape"));
  const PythonLiteral& order = lookup(dict, "fortran_order");
  expect(order.kind == Kind::integer, "fortran_order");
  layout.is_fortran_order = order.integer != 0;
  const PythonLiteral& description = lookup(dict, "descr");
  layout.is_structured = description.kind == Kind::sequence;
  std::int64_t visited = 0;
  add_members("", description, layout, visited);

  layout.records = element_count(layout.shape);
  layout.data = bytes.substr(start + length);
  return layout;
}

NpyLayout parse_npy_header(std::string_view bytes) {
  NpyLayout layout = parse_npy_front(bytes);
  if (layout.records > std::ssize(layout.data) / greater<std::int64_t>(layout.record_bytes, 1)) {
    fail(ErrorKind::file, "it is truncated: the header declares ", layout.shape, " items of ",
         layout.record_bytes, " bytes, but only ", layout.data.size(), " bytes follow");
  }
  return layout;
}

std::string npy_header(std::string_view description, const Shape& shape) {
  std::string dict = join_text("{'descr': ", description, ", 'fortran_order': False, 'shape': (");
  for (const std::int64_t size : shape) dict += std::to_string(size) + ", ";
  dict += ")}";

  constexpr std::size_t alignment = 64;
  const char version = dict.size() + alignment < 0x10000 ? 1 : 2;
  const std::size_t start = version == 1 ? 10 : 12;
  dict.resize(round_up(start + dict.size() + 1, alignment) - start, ' ');
  dict.back() = '\n';
  if (dict.size() > longest_header) {
    fail(ErrorKind::value, "the fields' names need a .npy header of ", dict.size(),
         " bytes; the limit is ", longest_header);
  }
  std::string header = std::string(signature) + version + '\0';
  for (std::size_t i = 0; i < start - 8; ++i) header += static_cast<char>(dict.size() >> (8 * i));
  return header + dict;
}

std::string npy_description(DType dtype) {
  if (dtype == DType::bfloat16) fail(ErrorKind::type, "NumPy has no ", dtype);
  return join_text(itemsize(dtype) == 1 ? "'|" : "'<", type_code(dtype), "'");
}

std::string python_string(std::string_view text) {
  std::string result = "'";
  for (const std::uint32_t code : utf8::utf8to32(as_utf8(text))) {
    if (code >= ' ' && code <= '~' && code != '\'' && code != '\\') {
      result += static_cast<char>(code);
    } else {
      std::array<char, 11> escape{};
      std::snprintf(escape.data(), escape.size(), code < 0x100 ? "\\x%02x" : "\\U%08x", code);
      result += escape.data();
    }
  }
  return result + "'";
}

}  // namespace pumice::detail
