#include "io/numpy/python_literal.hpp"

#include <array>
#include <charconv>
#include <cstdio>

#include <utf8.h>

#include "core/fail.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

class Parser {
 public:
  Parser(std::string_view text, bool is_utf8) : rest_(text), is_utf8_(is_utf8) {}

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
    result.kind = PythonLiteral::Kind::sequence;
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
    result.kind = PythonLiteral::Kind::string;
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

}  // namespace

PythonLiteral parse_python_literal(std::string_view text, bool is_utf8) {
  return Parser(text, is_utf8).value(0);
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
