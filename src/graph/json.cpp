#include "graph/json.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <nlohmann/json.hpp>

#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::size_t max_depth = 16;
constexpr std::int64_t max_values = 1'000'000;
constexpr std::size_t max_name_bytes = 256;

/// Receives the parser's events.
class TreeBuilder {
 public:
  explicit TreeBuilder(std::string_view what) : what_(what) {}
  Json take() { return std::move(root_); }

  bool null() { return add(std::monostate()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    if (std::in_range<std::int64_t>(value)) return add(static_cast<std::int64_t>(value));
    return add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string&) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t&) { return false; }

  bool start_array(std::size_t) { return open<Json::Array>(); }
  bool end_array() { return close(); }
  bool start_object(std::size_t) { return open<Json::Object>(); }
  bool key(std::string& key) {
    std::get<Json::Object>(open_.back()->value).emplace_back().key = std::move(key);
    return true;
  }
  bool end_object() {
    std::vector<std::string_view> keys;
    for (const auto& member : std::get<Json::Object>(open_.back()->value)) {
      keys.emplace_back(member.key);
    }
    std::ranges::sort(keys);
    if (const auto repeated = std::ranges::adjacent_find(keys); repeated != keys.end()) {
      fail(ErrorKind::file, what_, " has the key ", in_quotes(*repeated), " twice");
    }
    return close();
  }

  bool parse_error(std::size_t position, const std::string&, const std::exception&) {
    fail(ErrorKind::file, what_, " is not valid JSON at byte ", position);
  }

 private:
  Json& next_slot() {
    if (++values_ > max_values) {
      fail(ErrorKind::file, what_, " has more than ", max_values, " values");
    }
    if (open_.empty()) return root_;
    if (auto* array = std::get_if<Json::Array>(&open_.back()->value)) return array->emplace_back();
    return std::get<Json::Object>(open_.back()->value).back().json;
  }

  template <class T>
  bool add(T value) {
    next_slot().value.emplace<T>(std::move(value));
    return true;
  }

  template <class Container>
  bool open() {
    if (open_.size() == max_depth) {
      fail(ErrorKind::file, what_, " is nested more than ", max_depth, " deep");
    }
    open_.push_back(&next_slot());
    open_.back()->value.emplace<Container>();
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view what_;
  Json root_;
  /// Only the innermost container grows, so these stay valid.
  std::vector<Json*> open_;
  std::int64_t values_ = 0;
};

std::string describe(const Json& json) {
  if (const auto* value = std::get_if<bool>(&json.value)) return *value ? "true" : "false";
  if (const auto* value = std::get_if<std::int64_t>(&json.value)) return std::to_string(*value);
  if (const auto* value = std::get_if<double>(&json.value)) {
    return join_text(std::showpoint, *value);
  }
  if (const auto* value = std::get_if<std::string>(&json.value)) return in_quotes(*value);
  if (std::holds_alternative<Json::Array>(json.value)) return "a list";
  return std::holds_alternative<Json::Object>(json.value) ? "an object" : "null";
}

[[noreturn]] void fail_expecting(const Json& json, std::string_view what, std::string_view wanted) {
  fail(ErrorKind::file, what, " is ", describe(json), "; expected ", wanted);
}

template <class T>
const T& expect(const Json& json, std::string_view what, std::string_view wanted) {
  const T* value = std::get_if<T>(&json.value);
  if (value == nullptr) fail_expecting(json, what, wanted);
  return *value;
}

double number_or_nan(const Json& json) {
  if (const auto* whole = std::get_if<std::int64_t>(&json.value))
    return static_cast<double>(*whole);
  const auto* real = std::get_if<double>(&json.value);
  return real != nullptr ? *real : std::numeric_limits<double>::quiet_NaN();
}

bool is_control(unsigned char byte) { return byte < 0x20 || byte == 0x7f; }

}  // namespace

Json::Json() = default;
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;

bool Json::boolean(std::string_view what) const {
  return expect<bool>(*this, what, "true or false");
}

std::int64_t Json::integer(std::string_view what, std::int64_t low, std::int64_t high) const {
  const auto* number = std::get_if<std::int64_t>(&value);
  if (number == nullptr || *number < low || *number > high) {
    fail_expecting(*this, what, join_text("an integer from ", low, " to ", high));
  }
  return *number;
}

double Json::positive_number(std::string_view what) const {
  const double number = number_or_nan(*this);
  if (!(number > 0)) fail_expecting(*this, what, "a positive number");
  return number;
}

float Json::float_number(std::string_view what) const {
  const double number = number_or_nan(*this);
  if (!(std::abs(number) <= std::numeric_limits<float>::max())) {
    fail_expecting(*this, what, "a number that float32 can hold");
  }
  return static_cast<float>(number);
}

const std::string& Json::text(std::string_view what) const {
  return expect<std::string>(*this, what, "a string");
}

const std::string& Json::name(std::string_view what) const {
  const std::string& name = text(what);
  if (name.empty() || name.size() > max_name_bytes || std::ranges::any_of(name, is_control)) {
    fail_expecting(*this, what,
                   join_text("1 to ", max_name_bytes, " bytes without control characters"));
  }
  return name;
}

const Json::Array& Json::array(std::string_view what) const {
  return expect<Array>(*this, what, "a list");
}

const Json::Object& Json::object(std::string_view what) const {
  return expect<Object>(*this, what, "an object");
}

Json parse_json(std::string_view text, std::string_view what) {
  TreeBuilder builder(what);
  // The parser would take a zero byte for the end of the text.
  if (const auto zero = text.find('\0'); zero != std::string_view::npos) {
    builder.parse_error(zero + 1, {}, {});
  }
  nlohmann::json::sax_parse(text, &builder);
  return builder.take();
}

std::string json_string(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char character : text) {
    if (is_control(character)) {
      quoted += {'\\', 'u', '0', '0', digits[character >> 4], digits[character & 15]};
    } else {
      if (character == '"' || character == '\\') quoted += '\\';
      quoted += character;
    }
  }
  return quoted + '"';
}

const Json* Members::find(std::string_view key) {
  for (std::size_t i = 0; i < members_.size(); ++i) {
    if (members_[i].key == key) {
      taken_[i] = true;
      return &members_[i].json;
    }
  }
  return nullptr;
}

const Json& Members::at(std::string_view key) {
  const Json* member = find(key);
  if (member == nullptr) fail(ErrorKind::file, in_quotes(key), " is missing");
  return *member;
}

void Members::refuse_unknown(std::string_view prefix) const {
  for (std::size_t i = 0; i < members_.size(); ++i) {
    if (!taken_[i] && members_[i].key.starts_with(prefix)) {
      fail(ErrorKind::file, "unknown attribute ", in_quotes(members_[i].key), may_be_newer);
    }
  }
}

}  // namespace pumice::detail
