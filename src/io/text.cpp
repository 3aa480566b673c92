#include "io/text.hpp"

#include <utf8.h>

namespace pumice::detail {

std::size_t utf8_length(std::string_view text) {
  const std::string_view start = text.substr(0, 4);
  const char* end = start.data();
  if (!start.empty() && utf8::find_invalid(start) != 0) utf8::unchecked::next(end);
  return end - start.data();
}

std::string as_utf8(std::string_view text) { return utf8::replace_invalid(text); }

std::string escaped_byte(char byte) {
  constexpr std::string_view digits = "0123456789abcdef";
  return {'\\', 'x', digits[byte >> 4 & 15], digits[byte & 15]};
}

std::string in_quotes(std::string_view text, std::size_t limit) {
  std::string result = "'";
  std::size_t at = 0;
  while (at < text.size() && at < limit) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const std::size_t length = utf8_length(text.substr(at));
    if (length == 0 || byte < 0x20 || byte == 0x7f) {
      result += escaped_byte(text[at++]);
    } else {
      result += text.substr(at, length);
      at += length;
    }
  }
  return result + (at < text.size() ? "...'" : "'");
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

}  // namespace pumice::detail
