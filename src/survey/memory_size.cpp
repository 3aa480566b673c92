#include <charconv>
#include <cmath>

#include <pumice/survey.hpp>

#include "core/fail.hpp"
#include "io/text.hpp"

namespace pumice::detail {

std::int64_t parse_memory_size(std::string_view text) {
  std::string unit = lower_case(text);
  double number = 0;
  unit.erase(0, std::from_chars(unit.data(), unit.data() + unit.size(), number).ptr - unit.data());
  std::erase(unit, ' ');
  if (unit.ends_with('b')) unit.pop_back();
  const bool is_binary = unit.size() == 2 && unit.ends_with('i');
  const std::size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
  const double bytes = number * std::pow(is_binary ? 1024 : 1000, power);
  if (unit.size() > (is_binary ? 2 : 1) || power > 4 || unit.starts_with('b') ||
      std::isnan(bytes) || bytes < 1 || bytes > 0x1p56) {
    fail(ErrorKind::value, "the memory limit takes a size such as 2GB or 512MiB, not ",
         in_quotes(text));
  }
  return static_cast<std::int64_t>(bytes);
}

}  // namespace pumice::detail
