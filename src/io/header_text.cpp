#include "io/header_text.hpp"

#include <map>
#include <set>

#include "core/fail.hpp"

namespace pumice::detail {
namespace {

/// Other readers take printable ASCII only, and some stop at `end_header` anywhere in a line.
std::string header_text(std::string_view text) {
  std::string result;
  for (const char byte : text) {
    result += byte >= ' ' && byte <= '~' ? std::string(1, byte) : escaped_byte(byte);
  }
  for (std::size_t at = 0; (at = result.find("end_header", at)) != std::string::npos;) {
    result[at + 3] = '-';
  }
  return result;
}

void note_undescribed(const std::string& part, CloudMetadata& metadata) {
  metadata.omitted.push_back(part + ", which the header does not describe");
  metadata.warnings.push_back("did not read the file's " + metadata.omitted.back());
}

}  // namespace

void check_header_lines(std::int64_t count) {
  constexpr std::int64_t most = 100'000;
  if (count > most) fail(ErrorKind::file, "its header has more than ", most, " lines");
}

std::string repeated_name_warning(std::string_view given, std::string_view name) {
  return join_text("the header repeats the name ", in_quotes(given), "; read the repeat as ",
                   in_quotes(name));
}

std::string low_count_warning(std::int64_t declared, std::int64_t held) {
  return join_text("the file declares ", declared, " points, but holds ", held, "; read them all");
}

void note_extra_bytes(std::size_t count, CloudMetadata& metadata) {
  note_undescribed(join_text("last ", count, " bytes"), metadata);
}

void note_extra_lines(std::int64_t first, CloudMetadata& metadata) {
  note_undescribed(join_text("lines from ", first, " on"), metadata);
}

std::int64_t count_rows(Lines lines, Pieces* pieces) {
  std::int64_t rows = 0;
  for (; lines.next(); ++rows) {
    if (pieces != nullptr) pieces->passed(lines.rest());
  }
  return rows;
}

std::string header_word(std::string_view text) {
  std::string word = header_text(text);
  std::ranges::replace(word, ' ', '_');
  return header_text(word);
}

std::vector<std::string> header_names(const PointCloud& cloud,
                                      const std::function<std::string(std::string_view)>& clean,
                                      std::string_view format, WriteWarnings& warnings) {
  const std::vector<Field>& fields = cloud.fields();
  std::vector<std::string> names(fields.size());
  std::set<std::string> taken{"x", "y", "z"};
  for (const std::string& axis : taken) names[cloud.find(axis) - fields.data()] = axis;
  for (const Field& field : fields) taken.insert(field.name);
  std::map<std::string, int> copies;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (!names[i].empty()) continue;
    const std::string word = clean(fields[i].name);
    names[i] = word;
    if (word == fields[i].name) continue;
    while (!taken.insert(names[i]).second) names[i] = join_text(word, '_', 2 + copies[word]++);
    warnings.push_back(join_text("renamed ", in_quotes(fields[i].name), " to ", in_quotes(names[i]),
                                 ", which a ", format, " header can hold"));
  }
  return names;
}

std::string comment_lines(const PointCloud& cloud, std::string_view prefix,
                          WriteWarnings& warnings) {
  std::string lines;
  bool has_escapes = false;
  for (const std::string& comment : cloud.metadata().comments) {
    const std::string text = header_text(comment);
    has_escapes |= text != comment;
    lines += join_text(prefix, text, '\n');
  }
  if (has_escapes) warnings.emplace_back("escaped text in comments that a header cannot hold");
  return lines;
}

}  // namespace pumice::detail
