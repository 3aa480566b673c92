#include "io/text_file.hpp"

#include <algorithm>
#include <utility>

#include <utf8.h>

namespace pumice::detail {
namespace {

constexpr std::size_t sample_bytes = 1024;

/// DOS's end-of-file mark, 0x1a, counts as text.
bool is_control(unsigned char code) {
  return code < ' ' && code != '\t' && code != '\n' && code != '\r' && code != '\f' && code != 0x1a;
}

/// Iterates over 16-bit units without copying the file.
struct CodeUnits {
  std::string_view::iterator at;
  bool is_big_endian;
  char16_t operator*() const {
    return (at[!is_big_endian] & 0xff) << 8 | (at[is_big_endian] & 0xff);
  }
  CodeUnits operator++(int) { return {std::exchange(at, at + 2), is_big_endian}; }
  bool operator==(const CodeUnits&) const = default;
};

}  // namespace

std::string_view without_text_encoding(std::string_view bytes, std::string& storage) {
  storage.clear();
  const bool is_big_endian = bytes.starts_with("\xfe\xff");
  if (is_big_endian || bytes.starts_with("\xff\xfe")) {
    const CodeUnits end{bytes.begin() + bytes.size() / 2 * 2, is_big_endian};
    storage.reserve(bytes.size() / 2);
    try {
      utf8::utf16to8(CodeUnits{bytes.begin(), is_big_endian}, end, std::back_inserter(storage));
      bytes = storage;
    } catch (const utf8::exception&) {
      storage.clear();  // It is not text: a raw scan may start with the same two bytes.
    }
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  while (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());
  return bytes;
}

bool may_be_text(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, sample_bytes), is_control);
}

bool is_surely_text(std::string_view bytes) {
  const std::string_view sample = bytes.substr(0, sample_bytes);
  const auto beyond_ascii = std::ranges::count_if(sample, [](unsigned char c) { return c > 0x7e; });
  return sample.size() >= 32 && may_be_text(sample) && beyond_ascii <= std::ssize(sample) / 64 &&
         sample.find_first_of("\r\n") != std::string_view::npos;
}

bool is_surely_binary(std::string_view bytes) {
  const std::string_view sample = bytes.substr(0, sample_bytes);
  const auto count = [&](const auto& test) { return std::ranges::count_if(sample, test); };
  const std::int64_t size = std::ssize(sample);
  const auto digits = count([](char c) { return c >= '0' && c <= '9'; });
  const auto zeros = count([](char c) { return c == 0; });
  if (may_be_text(sample)) {
    return digits < size / 8 && count([](unsigned char c) { return c > 0x7e; }) > size / 8;
  }
  const bool is_utf16 = zeros == count(is_control) && zeros > size / 3 && digits > size / 10;
  return !is_utf16;
}

}  // namespace pumice::detail
