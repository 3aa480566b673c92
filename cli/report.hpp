#pragma once

// The command prints reports on standard output, and warnings and errors on standard error.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

namespace pumice::cli {

using Json = nlohmann::ordered_json;
/// Rows of cells, with the headings first.
using Table = std::vector<std::vector<std::string>>;

/// A command's results, both as a table for people and as JSON.
class Report {
 public:
  void member(const std::string& key, Json value) { members_[key] = std::move(value); }
  void row(std::string label, std::string text) {
    rows_.emplace_back(std::move(label), std::move(text));
  }
  /// Tables are printed after the rows.
  void table(Table table) { tables_.push_back(std::move(table)); }
  /// Adds both a JSON member and a table row.
  void add(const std::string& key, const std::string& text);
  void add(const std::string& key, std::int64_t count);
  /// Prints the warning at once, and adds it to the JSON's `warnings`.
  void warn(const std::string& message);
  void warn(const std::vector<std::string>& messages) {
    for (const std::string& message : messages) warn(message);
  }

  /// If `output` names standard output, the report goes to standard error instead.
  void print(bool as_json, const std::string& output = {}) const;

 private:
  Json members_;
  std::vector<std::pair<std::string, std::string>> rows_;
  std::vector<Table> tables_;
  std::vector<std::string> warnings_;
};

/// Each prints one line on standard error.
void print_progress(std::string_view message);
void print_error(std::string_view message);

/// Formats a double with the fewest digits that parse back to it.
std::string shortest(double value);
std::string fixed(double value, int decimals);
/// Formats a duration, such as "12.3 ms".
std::string milliseconds(double seconds);
/// Formats a size in powers of 1000, such as "1.5 GB".
std::string bytes_text(std::int64_t bytes);
std::string joined(const std::vector<std::string>& parts);

}  // namespace pumice::cli
