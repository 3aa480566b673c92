#pragma once

// Makes names and comments safe for a file's header.

#include <algorithm>
#include <functional>

#include "io/codecs.hpp"
#include "io/text.hpp"

namespace pumice::detail {

/// Throws if a PLY or PCD header cannot have this many lines.
void check_header_lines(std::int64_t count);

/// A field's name as UTF-8. Names in a code page may all decode alike, so such a repeat is
/// numbered.
template <class Column>
std::string decode_name(std::string_view bytes, const std::vector<Column>& earlier) {
  const std::string name = as_utf8(bytes);
  const bool is_repeat = name != bytes && std::ranges::count(earlier, name, &Column::name) > 0;
  return is_repeat ? name + '_' + std::to_string(earlier.size()) : name;
}

/// One word of printable ASCII.
std::string header_word(std::string_view text);

/// A different name for each field: x, y and z for the position, since other readers know no
/// others, and `clean(name)` for the rest. A name that is already clean is kept.
std::vector<std::string> header_names(const PointCloud& cloud,
                                      const std::function<std::string(std::string_view)>& clean,
                                      std::string_view format, WriteWarnings& warnings);

/// A line of printable ASCII for each comment.
std::string comment_lines(const PointCloud& cloud, std::string_view prefix,
                          WriteWarnings& warnings);

}  // namespace pumice::detail
