#pragma once

// What the text headers of PLY, PCD and tables share: safe names and comments, and their warnings.

#include <algorithm>
#include <functional>

#include "io/codecs.hpp"
#include "io/lines.hpp"
#include "io/text.hpp"

namespace pumice::detail {

/// Throws if a PLY or PCD header cannot have this many lines.
void check_header_lines(std::int64_t count);

std::string repeated_name_warning(std::string_view given, std::string_view name);
std::string low_count_warning(std::int64_t declared, std::int64_t held);

/// A field's name as UTF-8, numbered if it is a repeat. Names in a code page may all decode alike,
/// which has a warning of its own.
template <class Column>
std::string decode_name(std::string_view bytes, const std::vector<Column>& earlier,
                        std::vector<std::string>& warnings) {
  const std::string given = as_utf8(bytes);
  std::string name = given;
  while (std::ranges::count(earlier, name, &Column::name) > 0) {
    name += '_' + std::to_string(earlier.size());
  }
  if (name != given && given == bytes) warnings.push_back(repeated_name_warning(given, name));
  return name;
}

/// These note what follows a file's last point, and is not read.
void note_extra_bytes(std::size_t count, CloudMetadata& metadata);
void note_extra_lines(std::int64_t first, CloudMetadata& metadata);

/// The lines that are not blank, from the next one on.
std::int64_t count_rows(Lines lines, Pieces* pieces);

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
