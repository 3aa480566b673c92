#pragma once

// As much of ZIP as NumPy writes: stored and deflated members, of any size.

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

std::vector<ZipMember> list_zip(std::string_view bytes);

std::string unzip(const ZipMember& member);

}  // namespace pumice::detail
