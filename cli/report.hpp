#pragma once

// All that the command prints: reports on standard output, warnings and errors on standard error.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pumice::cli {

/// One JSON value, as text.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  /// null.
  Json() = default;
  Json(bool value) : text_(value ? "true" : "false") {}
  Json(int value) : text_(std::to_string(value)) {}
  Json(std::int64_t value) : text_(std::to_string(value)) {}
  Json(double value);
  Json(const std::string& value);
  template <class T>
  Json(const std::vector<T>& values) : text_("[") {
    for (const T& value : values) text_ += (text_.size() > 1 ? ", " : "") + Json(value).text();
    text_ += "]";
  }
  static Json object(const Members& members);

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

/// What a command found, both as a table for people and as JSON.
class Report {
 public:
  void member(std::string key, Json value) {
    members_.emplace_back(std::move(key), std::move(value));
  }
  void row(std::string label, std::string text) {
    rows_.emplace_back(std::move(label), std::move(text));
  }
  /// Both of the above, under one name.
  void add(const std::string& key, const std::string& text);
  void add(const std::string& key, std::int64_t count);
  /// Prints at once, and joins the JSON's `warnings`.
  void warn(const std::string& message);
  void warn(const std::vector<std::string>& messages) {
    for (const std::string& message : messages) warn(message);
  }

  Json json() const;
  /// If `output` names standard output, the report goes to standard error instead.
  void print(bool as_json, const std::string& output = {}) const;

 private:
  Json::Members members_;
  std::vector<std::pair<std::string, std::string>> rows_;
  std::vector<std::string> warnings_;
};

/// A line on standard error.
void print_progress(std::string_view message);
void print_error(std::string_view message);

/// The fewest digits that give the same double.
std::string shortest(double value);
std::string fixed(double value, int decimals);
/// Such as "12.3 ms".
std::string milliseconds(double seconds);
/// Such as "1.5 GB", in powers of 1000.
std::string bytes_text(std::int64_t bytes);
std::string joined(const std::vector<std::string>& parts);

}  // namespace pumice::cli
