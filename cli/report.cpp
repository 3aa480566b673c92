#include "report.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>

#include "files.hpp"

namespace pumice::cli {
namespace {

/// Replaces control characters, so that text from a file cannot add lines or terminal escapes.
std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return result;
}

std::string label_of(std::string key) {
  std::ranges::replace(key, '_', ' ');
  return key;
}

/// The characters in UTF-8 text.
int columns_of(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; }));
}

/// The first column is aligned to the left, and the others to the right.
void print_table(const Table& table, std::FILE* stream) {
  std::vector<int> widths(table[0].size());
  for (const auto& row : table) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], columns_of(row[i]));
  }
  std::fputc('\n', stream);
  for (const auto& row : table) {
    std::string line = row[0] + std::string(widths[0] - columns_of(row[0]), ' ');
    for (std::size_t i = 1; i < row.size(); ++i) {
      line += std::string(2 + widths[i] - columns_of(row[i]), ' ') + row[i];
    }
    std::fprintf(stream, "%s\n", printable(line).c_str());
  }
}

}  // namespace

void Report::add(const std::string& key, const std::string& text) {
  member(key, text);
  row(label_of(key), text);
}

void Report::add(const std::string& key, std::int64_t count) {
  member(key, count);
  row(label_of(key), std::to_string(count));
}

void Report::warn(const std::string& message) {
  std::fprintf(stderr, "pumice: warning: %s\n", printable(message).c_str());
  warnings_.push_back(message);
}

void Report::print(bool as_json, const std::string& output) const {
  std::FILE* stream =
      is_same_file(output, "/dev/stdout") && output != "/dev/null" ? stderr : stdout;
  if (as_json) {
    Json json = members_;
    json["warnings"] = warnings_;
    std::fprintf(stream, "%s\n", json.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
    return;
  }
  int width = 0;
  for (const auto& row : rows_) width = std::max(width, static_cast<int>(row.first.size()));
  for (const auto& [label, text] : rows_) {
    std::fprintf(stream, "%-*s  %s\n", width, printable(label).c_str(), printable(text).c_str());
  }
  for (const Table& table : tables_) print_table(table, stream);
}

void print_progress(std::string_view message) {
  std::fprintf(stderr, "%s\n", printable(message).c_str());
}

void print_error(std::string_view message) {
  std::fprintf(stderr, "pumice: error: %s\n", printable(message).c_str());
}

std::string shortest(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::string fixed(double value, int decimals) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.*f", decimals, value);
  return text.data();
}

std::string milliseconds(double seconds) {
  return fixed(seconds * 1e3, seconds < 0.01 ? 2 : 1) + " ms";
}

std::string bytes_text(std::int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e9 ? fixed(size / 1e6, 1) + " MB" : fixed(size / 1e9, 2) + " GB";
}

std::string joined(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

}  // namespace pumice::cli
