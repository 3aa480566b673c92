#pragma once

// All of a LAS file but its points.

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "io/pieces.hpp"

namespace pumice::detail {

/// A variable-length record.
struct LasRecord {
  /// As in the file, so that it is written back unchanged but for the length.
  std::string head;
  std::string payload;
  /// Whether it follows the points.
  bool is_extended = false;
  /// Whether the header points to it as the waveform data.
  bool is_waveform = false;

  static LasRecord make(std::string_view user, std::uint16_t id, std::string payload,
                        bool is_extended = false);

  std::string_view user() const;
  std::uint16_t id() const;
  bool is_projection() const { return user() == "LASF_Projection" || user() == "liblas"; }
  bool is_extra_bytes() const { return user() == "LASF_Spec" && id() == 4; }
  bool is_laszip() const { return user() == "laszip encoded"; }
  bool is_copc() const { return user() == "copc"; }
};

struct LasHeader {
  /// The public header block. Writing replaces the values that the members below hold.
  std::string block;
  std::vector<LasRecord> records;
  /// Bytes between the records and the points.
  std::string padding;

  int minor_version = 4;
  int point_format = 6;
  int record_bytes = 0;
  bool is_compressed = false;
  std::int64_t points = 0;
  std::array<double, 3> scale{};
  std::array<double, 3> offset{};

  /// Whether GPS times count from an epoch, and not from the week's start.
  bool has_standard_time() const;
};

/// What a header says about its points. It is never trusted when reading.
struct LasSummary {
  std::array<double, 3> low{};
  std::array<double, 3> high{};
  std::array<std::uint64_t, 15> points_by_return{};
  double first_time = std::numeric_limits<double>::infinity();
  double last_time = -std::numeric_limits<double>::infinity();

  /// The least and the greatest GPS time, or zeros if there is none.
  std::array<double, 2> time_range() const {
    return first_time <= last_time ? std::array{first_time, last_time} : std::array{0.0, 0.0};
  }
};

struct LasFile {
  LasHeader header;
  /// From the first point to the first extended record, or to the end.
  std::string_view point_data;
  /// What was wrong in the file, and has been worked around.
  std::vector<std::string> warnings{};
};

/// Checks that every part lies within the file. A wrong count or offset is corrected, with a
/// warning, as long as the points can be found.
LasFile parse_las_file(std::string_view bytes, const Pieces* pieces = nullptr);

/// For LAS 1.4, with no records.
LasHeader new_las_header();
/// Sets the creation date to today in UTC, or to the day of SOURCE_DATE_EPOCH if that is set.
void set_creation_date(LasHeader& header);

/// What precedes the points, which take `point_bytes`. Its length does not depend on that.
std::string las_front(const LasHeader& header, const LasSummary& summary,
                      std::uint64_t point_bytes);
/// What follows them.
std::string las_back(const LasHeader& header);

/// Sets the coordinate system and the units, from WKT or else from GeoTIFF keys.
void read_coordinate_system(const LasHeader& header, CloudMetadata& metadata);

/// The text in a field of fixed size, which ends at its first zero.
inline std::string_view fixed_text(std::string_view field) {
  return field.substr(0, field.find('\0'));
}

}  // namespace pumice::detail
