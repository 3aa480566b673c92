#include <pumice/device.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ostream>

#include "core/fail.hpp"

namespace pumice {
namespace {

constexpr std::array<std::string_view, 3> kind_names{"cpu", "cuda", "sycl"};

bool parse_index(std::string_view text, int& index) {
  const auto [stop, status] = std::from_chars(text.data(), text.data() + text.size(), index);
  return status == std::errc{} && stop == text.data() + text.size() && text.front() != '-';
}

}  // namespace

Device::Device(std::string_view name) {
  const std::size_t colon = name.find(':');
  std::string kind(name.substr(0, colon));
  for (char& letter : kind) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  const auto* found = std::find(kind_names.begin(), kind_names.end(), kind);
  const bool index_ok =
      colon == std::string_view::npos || parse_index(name.substr(colon + 1), index_);
  if (found == kind_names.end() || !index_ok || (kind == "cpu" && index_ != 0)) {
    detail::fail(ErrorKind::value, "unknown device '", name, "'; expected cpu, cuda:N or sycl:N");
  }
  kind_ = static_cast<DeviceKind>(found - kind_names.begin());
}

std::string Device::name() const {
  const std::string kind(kind_names[static_cast<std::size_t>(kind_)]);
  return is_host() && index_ == 0 ? kind : kind + ":" + std::to_string(index_);
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.name(); }

}  // namespace pumice
