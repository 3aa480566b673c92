#include "io/las/wkt.hpp"

#include <algorithm>
#include <utility>

#include "io/text.hpp"

namespace pumice::detail {

WktNode parse_wkt(std::string_view text) {
  constexpr std::size_t longest = 1 << 16;
  constexpr std::size_t deepest = 32;
  const std::string wkt = lower_case(text.substr(0, longest));
  WktNode root;
  std::vector<WktNode*> open{&root};
  std::string word;
  for (std::size_t at = 0; at < wkt.size() && open.size() < deepest; ++at) {
    const char c = wkt[at];
    if (c == '"') {
      const std::size_t end = std::min(wkt.find('"', at + 1), wkt.size());
      word += wkt.substr(at + 1, end - at - 1);
      at = end;
    } else if (c == '[' || c == '(') {
      open.back()->children.push_back({std::exchange(word, {})});
      open.push_back(&open.back()->children.back());
    } else if (c == ',' || c == ']' || c == ')') {
      if (!word.empty() || open.back()->children.empty()) {
        open.back()->values.push_back(std::exchange(word, {}));
      }
      if (c != ',' && open.size() > 1) open.pop_back();
    } else if (static_cast<unsigned char>(c) > ' ') {
      word += c;
    }
  }
  return root;
}

}  // namespace pumice::detail
