#include "io/picture/font.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>

#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr double baseline = 3;
constexpr double capital_height = 10;
constexpr double letter_gap = 2.6;

// The glyphs from the space to the tilde. A point is two hexadecimal digits, x and then y upwards.
// A bar lifts the pen. A tilde marks the control point of a parabola, and the curve passes midway
// between two such points in a row.
// clang-format off
constexpr std::array<std::string_view, 95> glyphs{
    "", "0d 06|03 03", "0d 0a|2d 2a", "3d 13|7d 53|1a 8a|06 76",  // space ! " #
    "6c 3c ~0c ~08 ~68 ~64 34 04|3e 32",  // $
    "13 8d|2d ~4d ~49 ~09 ~0d 2d|77 ~97 ~93 ~53 ~57 77",  // %
    "83 2a ~0d 3d ~6d ~6a ~07 ~03 33 ~63 78", "0d 0a", "2e ~0b ~04 21", "0e ~2b ~24 01",  // & ' ( )
    "2d 28|0c 49|4c 09", "07 67|3a 34", "14 01", "07 47", "03 03", "02 5e",  // * + , - . /
    "3d ~6d 68 ~63 33 ~03 08 ~0d 3d", "0b 3d 33", "0c ~1d 3d ~6d 6a ~68 03 63",  // 0 1 2
    "0d 3d ~6d ~68 28|28 ~68 ~63 33 03", "53 5d 06 76", "6d 1d 09 39 ~69 ~63 33 03",  // 3 4 5
    "5d 4d ~0d 07 ~03 33 ~63 ~69 39 ~19 07", "0d 6d 23",  // 6 7
    "38 ~68 ~6d 3d ~0d ~08 38 ~68 ~63 33 ~03 ~08 38",  // 8
    "13 23 ~63 69 ~6d 3d ~0d ~07 37 ~57 69", "09 09|03 03", "19 19|14 01", "5a 07 54",  // 9 : ; <
    "09 69|05 65", "0a 57 04", "0c ~1d 2d ~5d ~59 ~29 26|23 23",  // = > ?
    "69 49 ~29 ~25 45 65|69 65 ~95 98 ~9d 5d ~0d ~02 52 72", "03 4d 83|16 76",  // @ A
    "08 38 ~78 ~73 33 03 0d 3d ~6d ~68 38", "7c ~6d 4d ~0d 08 ~03 43 ~63 74",  // B C
    "03 0d 3d ~8d ~83 33 03", "6d 0d 03 63|08 58", "6d 0d 03|08 58",  // D E F
    "7c ~6d 4d ~0d 08 ~03 43 ~73 84 88 58", "0d 03|7d 73|08 78", "0d 03",  // G H I
    "4d 46 ~43 13 03", "0d 03|7d 07|29 73", "0d 03 63", "03 0d 44 8d 83",  // J K L M
    "03 0d 73 7d", "4d ~8d 88 ~83 43 ~03 08 ~0d 4d", "03 0d 3d ~7d ~77 37 07",  // N O P
    "4d ~8d 88 ~83 43 ~03 08 ~0d 4d|55 82", "03 0d 3d ~7d ~77 37 07|37 73",  // Q R
    "6d 3d ~0d ~09 ~67 ~63 33 03", "0d 8d|4d 43", "0d 07 ~03 ~73 77 7d", "0d 43 8d",  // S T U V
    "0d 33 6d 93 cd", "0d 73|7d 03", "0d 48 8d|48 43", "0d 7d 03 73", "2e 0e 01 21",  // W X Y Z [
    "0e 52", "0e 2e 21 01", "0a 3d 6a", "01 61", "0d 2b",  // backslash ] ^ _ `
    "1a 3a ~6a 67 63|67 37 ~07 ~03 23 ~53 65", "0d 03|08 ~1a 3a ~6a ~63 33 ~13 05",  // a b
    "5a 3a ~0a ~03 33 53", "6d 63|68 ~5a 3a ~0a ~03 33 ~53 65",  // c d
    "07 67 ~6a 3a ~0a ~03 33 53", "4d 3d ~1d 1b 13|0a 4a",  // e f
    "6a 63 ~60 30 10|68 ~5a 3a ~0a ~03 33 ~53 65", "0d 03|08 ~1a 3a ~6a 67 63",  // g h
    "0a 03|0d 0d", "2a 22 ~20 00|2d 2d", "0d 03|5a 06|27 53", "0d 03",  // i j k l
    "0a 03|08 ~1a 3a ~5a 58 53|58 ~6a 8a ~aa a8 a3", "0a 03|08 ~1a 3a ~6a 67 63",  // m n
    "3a ~6a ~63 33 ~03 ~0a 3a", "0a 00|08 ~1a 3a ~6a ~63 33 ~13 05",  // o p
    "6a 60|68 ~5a 3a ~0a ~03 33 ~53 65", "0a 03|07 ~1a 4a", "5a 2a ~0a ~07 ~56 ~53 33 03",  // q r s
    "1c 15 ~13 33 43|0a 4a", "0a 06 ~03 33 ~53 65|6a 63", "0a 33 6a", "0a 23 4a 63 8a",  // t u v w
    "0a 63|6a 03", "0a 33|6a 21 ~20 00", "0a 5a 03 53", "3e ~1e ~18 08 ~18 ~11 31",  // x y z {
    "0e 01", "0e ~2e ~28 38 ~28 ~21 01", "07 ~29 ~46 68",  // | } ~
};
// clang-format on

/// Stand-ins for the characters from U+00C0 to U+00FF.
constexpr std::string_view plain_latin =
    "AAAAAAACEEEEIIIIDNOOOOOxOUUUUYPsaaaaaaaceeeeiiiidnooooo/ouuuuypy";

std::string in_ascii(std::string_view text) {
  std::string ascii;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    if (length == 2 && text[0] == '\xc3') {
      ascii += plain_latin[text[1] & 0x3f];
    } else {
      ascii += length == 1 && text[0] >= ' ' && text[0] <= '~' ? text[0] : '?';
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return ascii;
}

Spot between(Spot a, Spot b, double share) {
  return {std::lerp(a.x, b.x, share), std::lerp(a.y, b.y, share)};
}

/// Collects the strokes of a line of text.
class Pen {
 public:
  Pen(std::string_view text, Spot start, double size)
      : origin_(start), unit_(size / capital_height) {
    for (const char letter : in_ascii(text)) write(glyphs[letter - ' ']);
  }

  const std::vector<Segment>& segments() const { return segments_; }
  double end() const { return origin_.x; }

 private:
  void write(std::string_view glyph) {
    const auto digit = [](char c) { return c <= '9' ? c - '0' : c - 'a' + 10; };
    int width = glyph.empty() ? 2 : 0;
    for (std::size_t at = 0; at < glyph.size(); at += 3) {
      if (at == 0 || glyph[at - 1] == '|') place_.reset();
      const bool is_control = glyph[at] == '~';
      if (is_control) ++at;
      width = std::max(width, digit(glyph[at]));
      const Spot spot{origin_.x + digit(glyph[at]) * unit_,
                      origin_.y - (digit(glyph[at + 1]) - baseline) * unit_};
      if (control_) curve_to(is_control ? between(*control_, spot, 0.5) : spot);
      if (!control_ && !is_control) line_to(spot);
      control_ = is_control ? std::optional(spot) : std::nullopt;
    }
    origin_.x += (width + letter_gap) * unit_;
  }

  void line_to(Spot end) {
    segments_.push_back({place_.value_or(end), end});
    place_ = end;
  }

  void curve_to(Spot end) {
    constexpr int steps = 6;
    const Spot start = place_.value_or(end);
    const Spot control = control_.value_or(end);
    for (int step = 1; step <= steps; ++step) {
      const double share = static_cast<double>(step) / steps;
      line_to(between(between(start, control, share), between(control, end, share), share));
    }
  }

  Spot origin_;
  double unit_;
  /// Unset while the pen is lifted.
  std::optional<Spot> place_;
  std::optional<Spot> control_;
  std::vector<Segment> segments_;
};

}  // namespace

double text_width(std::string_view text, double size) { return Pen(text, {}, size).end(); }

void draw_text(Image& image, std::string_view text, Spot start, double size, Color color) {
  image.stroke(Pen(text, start, size).segments(), size / 8, color);
}

}  // namespace pumice::detail
