#pragma once

#include <array>
#include <cstddef>

namespace pumice::detail::las_layout {

/// Byte offsets in the public header block.
namespace at {
inline constexpr std::size_t global_encoding = 6;
inline constexpr std::size_t major_version = 24;
inline constexpr std::size_t minor_version = 25;
inline constexpr std::size_t system = 26;
inline constexpr std::size_t software = 58;
inline constexpr std::size_t creation_date = 90;
inline constexpr std::size_t block_size = 94;
inline constexpr std::size_t first_point = 96;
inline constexpr std::size_t record_count = 100;
inline constexpr std::size_t point_format = 104;
inline constexpr std::size_t record_bytes = 105;
inline constexpr std::size_t legacy_points = 107;
inline constexpr std::size_t legacy_returns = 111;
inline constexpr std::size_t scale = 131;
inline constexpr std::size_t offset = 155;
inline constexpr std::size_t bounds = 179;
inline constexpr std::size_t waveform = 227;
inline constexpr std::size_t first_extended = 235;
inline constexpr std::size_t extended_count = 243;
inline constexpr std::size_t points = 247;
inline constexpr std::size_t returns = 255;
inline constexpr std::size_t times = 375;
}  // namespace at

/// The standard size of that block, by minor version.
inline constexpr std::array<std::size_t, 6> block_sizes{227, 227, 227, 235, 375, 393};

/// What precedes the payload of a variable-length record.
inline constexpr std::size_t head_bytes = 54;
inline constexpr std::size_t extended_head_bytes = 60;
inline constexpr std::size_t length_in_head = 20;

}  // namespace pumice::detail::las_layout
