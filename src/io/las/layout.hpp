#pragma once

// What a LAS point record holds, and where.

#include <optional>
#include <string>
#include <vector>

#include "io/las/header.hpp"

namespace pumice::detail {

struct LasDimension {
  /// value = stored * scale + offset, in float64.
  struct Scaling {
    double scale = 1;
    double offset = 0;

    double apply(double stored) const { return stored * scale + offset; }
  };

  std::string name;
  DType dtype = DType::uint8;
  /// Not 0 for a part of a byte. The parts are listed from the lowest bit.
  int bits = 0;
  std::optional<Scaling> scaling{};
  /// If float64 cannot tell all scaled values apart, the field that holds them unscaled as well.
  std::string stored_name{};
};

/// The dimensions that one descriptor of extra bytes stands for.
struct LasExtra {
  /// Empty for bytes that the file does not describe.
  std::string descriptor;
  std::vector<LasDimension> dimensions;
};

inline constexpr std::size_t las_descriptor_bytes = 192;
inline constexpr std::size_t las_name_bytes = 32;

/// In record order, starting with x, y and z.
std::vector<LasDimension> standard_dimensions(const LasHeader& header);

/// The bytes that the standard dimensions of a point format take.
int standard_bytes(int point_format);

/// Joins the records that describe extra bytes into one, which describes no more than there are.
void join_extra_bytes_records(LasFile& file);

/// All that follows the standard dimensions, with names that differ from theirs.
std::vector<LasExtra> extra_dimensions(const LasHeader& header);

/// `dtype` is neither bool nor a 16-bit float.
std::string extra_descriptor(std::string_view name, DType dtype);

/// The descriptor with the name that its field has, which differs if the file repeats a name.
std::string descriptor_to_write(const LasExtra& extra);

struct LasParts {
  bool has_time;
  bool has_color;
  bool has_infrared;
  bool has_waveform;
};
LasParts las_parts(int point_format);

}  // namespace pumice::detail
