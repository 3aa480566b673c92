#pragma once

// Well-known text (WKT) for coordinate systems, in versions 1 and 2.

#include <string>
#include <string_view>
#include <vector>

namespace pumice::detail {

/// Such as UNIT["foot",0.3048]. All its text is in lower case.
struct WktNode {
  std::string keyword;
  /// Names without their quotes, numbers and bare words.
  std::vector<std::string> values{};
  std::vector<WktNode> children{};

  /// Empty if there are too few.
  std::string_view value(std::size_t index) const {
    return index < values.size() ? std::string_view(values[index]) : "";
  }
};

/// A node without a keyword, whose children are the text's outermost nodes. Damaged text gives
/// whatever can be made out.
WktNode parse_wkt(std::string_view text);

}  // namespace pumice::detail
