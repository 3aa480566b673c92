#pragma once

// The part of Python's syntax that a .npy header is written in.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::detail {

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

/// `text` is UTF-8 in version 3 of .npy, and Latin-1 in earlier versions.
PythonLiteral parse_python_literal(std::string_view text, bool is_utf8);

/// A string literal in ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string python_string(std::string_view text);

}  // namespace pumice::detail
