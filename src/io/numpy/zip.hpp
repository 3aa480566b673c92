#pragma once

// Reads a ZIP archive whose members are stored or deflated.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::detail {

struct ZipMember {
  std::string name;
  std::string_view packed;
  std::uint64_t size = 0;
  std::uint32_t checksum = 0;
  std::uint16_t method = 0;
};

/// The members view `bytes`.
std::vector<ZipMember> list_zip(std::string_view bytes);
/// The first `bytes` of a member, or all if it has fewer. The checksum is not checked.
std::string unzip_start(const ZipMember& member, std::uint64_t bytes);
std::string unzip(const ZipMember& member);

}  // namespace pumice::detail
