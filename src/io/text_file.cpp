#include "io/text_file.hpp"

#include <algorithm>

#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::size_t sample_bytes = 1024;

/// DOS's end-of-file mark is not one.
bool is_control(std::uint32_t code) {
  return code < ' ' && code != '\t' && code != '\n' && code != '\r' && code != '\f' && code != 0x1a;
}

std::uint32_t utf16_unit(std::string_view bytes, std::size_t at, bool is_big_endian) {
  const auto byte = [&](bool second) { return static_cast<unsigned char>(bytes[at + second]); };
  return byte(!is_big_endian) << 8 | byte(is_big_endian);
}

bool is_utf16(std::string_view bytes, bool is_big_endian) {
  const std::size_t units = std::min(bytes.size(), sample_bytes) / 2;
  std::size_t ascii = 0;
  for (std::size_t i = 0; i < units; ++i) {
    const std::uint32_t unit = utf16_unit(bytes, 2 * i, is_big_endian);
    if (is_control(unit)) return false;
    ascii += unit < 0x7f ? 1 : 0;
  }
  return units >= 4 && ascii > units / 2;
}

std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  std::string text;
  text.reserve(bytes.size() / 2);
  for (std::size_t at = 0; at + 2 <= bytes.size(); at += 2) {
    std::uint32_t code = utf16_unit(bytes, at, is_big_endian);
    const std::uint32_t next =
        at + 4 <= bytes.size() ? utf16_unit(bytes, at + 2, is_big_endian) : 0;
    if ((code & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
      code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
      at += 2;
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string_view without_text_encoding(std::string_view bytes, std::string& storage) {
  for (const bool is_big_endian : {false, true}) {
    if (!is_utf16(bytes, is_big_endian)) continue;
    storage = from_utf16(bytes, is_big_endian);
    bytes = storage;
    break;
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  while (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());
  return bytes;
}

bool may_be_text(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, sample_bytes),
                              [](unsigned char byte) { return is_control(byte); });
}

bool is_surely_text(std::string_view bytes) {
  const std::string_view sample = bytes.substr(0, sample_bytes);
  const auto beyond_ascii = std::ranges::count_if(sample, [](unsigned char c) { return c > 0x7e; });
  return sample.size() >= 32 && may_be_text(sample) && beyond_ascii <= std::ssize(sample) / 64 &&
         sample.find_first_of("\r\n") != std::string_view::npos;
}

}  // namespace pumice::detail
