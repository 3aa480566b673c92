#pragma once

// A small font of pen strokes, for a picture's legend. It has ASCII. A letter of Latin-1 loses its
// accent, and any other character is drawn as a question mark.

#include <string_view>

#include "io/picture/image.hpp"

namespace pumice::detail {

/// `size` is the height of a capital, in pixels.
double text_width(std::string_view text, double size);

/// `start` is the left end of the baseline.
void draw_text(Image& image, std::string_view text, Spot start, double size, Color color);

}  // namespace pumice::detail
