#pragma once

// A finished picture: a top view, with a legend and a scale bar below it.

#include <string>

#include <pumice/io/picture.hpp>

#include "io/picture/top_view.hpp"

namespace pumice::detail {

inline constexpr Color paper = 0xffffff;
inline constexpr Color no_class_color = 0x9a9a9a;

/// The colour in which maps usually show an ASPRS class.
Color asprs_color(int code);

struct LegendEntry {
  std::string text;
  Color color = 0;
  /// The points or boxes that it stands for. An entry with none is left out.
  std::int64_t count = 0;
};

/// Adds to each entry's text its share of all entries' counts.
void add_shares(std::vector<LegendEntry>& legend);

/// `pixels_per_metre` is 0 if the scale is not known.
void write_picture(OutputFile& file, Image view, std::vector<LegendEntry> legend,
                   double pixels_per_metre);

/// That of a frame around a cloud with this metadata, or 0 for one in degrees.
double pixels_per_metre(const Frame& frame, const CloudMetadata& metadata, UnitLengths units);

}  // namespace pumice::detail
