#include "io/numbers.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include <fast_float/fast_float.h>

#include "io/text.hpp"

namespace pumice::detail {
namespace {

template <class T>
bool parse_float(std::string_view word, T& value) {
  const auto [stop, error] = fast_float::from_chars(word.data(), word.data() + word.size(), value);
  const bool is_underflow = error == std::errc::result_out_of_range && std::isfinite(value);
  return stop == word.data() + word.size() && (error == std::errc() || is_underflow);
}

/// Reads an integer into a type that holds those of every dtype.
bool parse_whole(std::string_view word, __int128_t& value) {
  const bool is_negative = word.starts_with('-');
  const char* end = word.data() + word.size();
  std::uint64_t magnitude = 0;
  const auto [stop, error] = std::from_chars(word.data() + (is_negative ? 1 : 0), end, magnitude);
  if (stop == end && error == std::errc()) {
    value = is_negative ? -__int128_t{magnitude} : __int128_t{magnitude};
    return true;
  }
  double real = 0;
  if (!parse_float(word, real) || real != std::floor(real) || std::abs(real) > 0x1p53) return false;
  value = static_cast<std::int64_t>(real);
  return true;
}

template <class T>
bool parse_as(std::string_view word, T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    return parse_float(word, value);
  } else if constexpr (std::is_integral_v<T>) {
    __int128_t whole = 0;
    if (!parse_whole(word, whole)) return false;
    value = static_cast<T>(whole);
    return whole >= std::numeric_limits<T>::min() && whole <= std::numeric_limits<T>::max();
  } else {
    double real = 0;
    if (!parse_float(word, real)) return false;
    value = T(real);
    return std::isinf(static_cast<float>(value)) == std::isinf(real);
  }
}

}  // namespace

bool parse_number(std::string_view word, DType dtype, void* target) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  if (word.empty()) return false;
  return visit_dtype(dtype, [&]<class T>() { return parse_as(word, *static_cast<T*>(target)); });
}

std::optional<double> parse_old_spelling(std::string_view word, char decimal) {
  const double sign = word.starts_with('-') ? -1 : 1;
  if (word.starts_with('-') || word.starts_with('+')) word.remove_prefix(1);
  std::string text = lower_case(word);
  if (text == "nanq" || text == "nans" || text == "qnan" || text == "snan") return std::nan("");
  if (text == "\u221e") return sign * HUGE_VAL;
  if (!text.starts_with(std::string{'1', decimal, '#'})) return std::nullopt;
  // Windows pads the letters with zeros or rounds them, as if they were digits.
  text = text.substr(3, std::min(text.find("e+0"), text.size()) - 3);
  text.erase(text.find_last_not_of('0') + 1);
  if (text == "inf" || text == "io" || text == "j") return sign * HUGE_VAL;
  constexpr std::array<std::string_view, 9> nans{"ind", "qnan", "snan", "qnb", "snb",
                                                 "qo",  "so",   "r",    "t"};
  return std::ranges::count(nans, text) > 0 ? std::optional(std::nan("")) : std::nullopt;
}

bool ValueParser::parse_old(std::string_view word, DType dtype, void* target) {
  const std::optional<double> value = parse_old_spelling(word);
  if (!value) return false;
  if (first_old_spelling_.empty()) first_old_spelling_ = word;
  return parse_number(std::isnan(*value) ? "nan" : *value > 0 ? "inf" : "-inf", dtype, target);
}

void ValueParser::report(std::vector<std::string>& warnings) const {
  if (!first_old_spelling_.empty()) warnings.push_back(old_spelling_warning(first_old_spelling_));
}

std::string old_spelling_warning(std::string_view word) {
  return "read " + in_quotes(word) + " and the like as NaN or infinity";
}

void append_number(std::string& text, DType dtype, const void* source) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  char* const last = visit_dtype(dtype, [&]<class T>() {
    T value{};
    std::memcpy(static_cast<void*>(&value), source, sizeof value);
    if constexpr (std::is_arithmetic_v<T>) {
      return std::to_chars(first, first + digits.size(), +value).ptr;
    } else {
      return std::to_chars(first, first + digits.size(), static_cast<float>(value)).ptr;
    }
  });
  const std::string_view written(first, last);
  text += written == "-nan" ? "nan" : written;
  if (is_floating(dtype) &&
      std::ranges::all_of(written, [](char c) { return c != '.' && c <= '9'; })) {
    text += ".0";
  }
}

}  // namespace pumice::detail
