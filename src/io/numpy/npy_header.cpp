#include "io/numpy/npy_header.hpp"

#include <array>
#include <charconv>
#include <cstring>
#include <utility>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/numpy/python_literal.hpp"

namespace pumice::detail {
namespace {

using Kind = PythonLiteral::Kind;

constexpr std::string_view signature = "\x93NUMPY";
constexpr std::size_t longest_header = 1 << 20;

constexpr std::array<std::pair<std::string_view, DType>, 12> type_codes{{
    {"b1", DType::bool_},
    {"i1", DType::int8},
    {"i2", DType::int16},
    {"i4", DType::int32},
    {"i8", DType::int64},
    {"u1", DType::uint8},
    {"u2", DType::uint16},
    {"u4", DType::uint32},
    {"u8", DType::uint64},
    {"f2", DType::float16},
    {"f4", DType::float32},
    {"f8", DType::float64},
}};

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
  for (const auto& [known, dtype] : type_codes) {
    if (rest == known) member.type = StoredType{dtype, code[0] == '>'};
  }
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

  const PythonLiteral dict = parse_python_literal(bytes.substr(start, length), version == 3);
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
  for (const auto& [code, known] : type_codes) {
    if (known == dtype) return join_text(itemsize(dtype) == 1 ? "'|" : "'<", code, "'");
  }
  fail(ErrorKind::type, "NumPy has no ", dtype);
}

}  // namespace pumice::detail
