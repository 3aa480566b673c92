#include "graph/json.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include <nlohmann/json.hpp>

#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::size_t max_depth = 16;
constexpr std::int64_t max_values = 1'000'000;
constexpr std::size_t max_name_bytes = 256;

/// Checks the limits before any tree is built. The parser's own callback could do so too, but it
/// takes quadratic time on a long list of objects.
class LimitChecker {
 public:
  explicit LimitChecker(std::string_view what) : what_(what) {}

  bool null() { return count(); }
  bool boolean(bool /*value*/) { return count(); }
  bool number_integer(std::int64_t /*value*/) { return count(); }
  bool number_unsigned(std::uint64_t /*value*/) { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return count(); }
  bool string(std::string& /*value*/) { return count(); }
  bool binary(Json::binary_t& /*value*/) { return count(); }
  bool start_array(std::size_t size) { return start_object(size); }
  bool end_array() { return end_object(); }

  bool start_object(std::size_t /*size*/) {
    if (keys_.size() == max_depth) refuse(" is nested more than ", max_depth, " deep");
    keys_.emplace_back();
    return count();
  }
  bool key(std::string& key) {
    if (!keys_.back().insert(key).second) refuse(" has the key ", in_quotes(key), " twice");
    return true;
  }
  bool end_object() {
    keys_.pop_back();
    return true;
  }
  bool parse_error(std::size_t position, const std::string& /*token*/, const std::exception&) {
    refuse(" is not valid JSON at byte ", position);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... reason) const {
    fail(ErrorKind::file, what_, reason...);
  }
  bool count() {
    if (++values_ > max_values) refuse(" has more than ", max_values, " values");
    return true;
  }

  std::string_view what_;
  /// The keys so far of each open list or object.
  std::vector<std::set<std::string>> keys_;
  std::int64_t values_ = 0;
};

[[noreturn]] void fail_expecting(const Json& json, std::string_view what, std::string_view wanted) {
  const std::string found = json.is_string()   ? in_quotes(json.get_ref<const std::string&>())
                            : json.is_array()  ? "a list"
                            : json.is_object() ? "an object"
                                               : json.dump();
  fail(ErrorKind::file, what, " is ", found, "; expected ", wanted);
}

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  LimitChecker checker(what);
  // The parser would take a zero byte for the end of the text.
  if (const auto zero = text.find('\0'); zero != std::string_view::npos) {
    checker.parse_error(zero + 1, {}, {});
  }
  Json::sax_parse(text, &checker);
  return Json::parse(text);
}

bool as_boolean(const Json& json, std::string_view what) {
  if (!json.is_boolean()) fail_expecting(json, what, "true or false");
  return json;
}

std::int64_t as_integer(const Json& json, std::string_view what, std::int64_t low,
                        std::int64_t high) {
  const bool fits = json.is_number_unsigned()
                        ? std::in_range<std::int64_t>(json.get<std::uint64_t>())
                        : json.is_number_integer();
  if (!fits || json.get<std::int64_t>() < low || json.get<std::int64_t>() > high) {
    fail_expecting(json, what, join_text("an integer from ", low, " to ", high));
  }
  return json;
}

double as_positive(const Json& json, std::string_view what) {
  if (!json.is_number() || json.get<double>() <= 0) fail_expecting(json, what, "a positive number");
  return json;
}

const std::string& as_text(const Json& json, std::string_view what) {
  if (!json.is_string()) fail_expecting(json, what, "a string");
  return json.get_ref<const std::string&>();
}

const std::string& as_name(const Json& json, std::string_view what) {
  const std::string& name = as_text(json, what);
  const auto is_control = [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; };
  if (name.empty() || name.size() > max_name_bytes || std::ranges::any_of(name, is_control)) {
    fail_expecting(json, what,
                   join_text("1 to ", max_name_bytes, " bytes without control characters"));
  }
  return name;
}

const std::vector<Json>& as_list(const Json& json, std::string_view what) {
  if (!json.is_array()) fail_expecting(json, what, "a list");
  return json.get_ref<const Json::array_t&>();
}

Attributes::Attributes(const Json& object, std::string_view what) : object_(object) {
  if (!object.is_object()) fail_expecting(object, what, "an object");
}

const Json* Attributes::find(std::string_view key) {
  const auto member = object_.find(key);
  return member != object_.end() ? taken_.emplace_back(&*member) : nullptr;
}

const Json& Attributes::at(std::string_view key) {
  const Json* member = find(key);
  if (member == nullptr) fail(ErrorKind::file, in_quotes(key), " is missing");
  return *member;
}

std::int64_t Attributes::integer(std::string_view key, std::int64_t low, std::int64_t high,
                                 std::optional<std::int64_t> otherwise) {
  if (otherwise && find(key) == nullptr) return *otherwise;
  return as_integer(at(key), in_quotes(key), low, high);
}

double Attributes::number(std::string_view key, double otherwise) {
  const Json* json = find(key);
  if (json == nullptr) return otherwise;
  if (!json->is_number() || std::abs(json->get<double>()) > std::numeric_limits<float>::max()) {
    fail_expecting(*json, in_quotes(key), "a number that float32 can hold");
  }
  return *json;
}

double Attributes::positive(std::string_view key, std::optional<double> otherwise) {
  return otherwise && find(key) == nullptr ? *otherwise : as_positive(at(key), in_quotes(key));
}

bool Attributes::flag(std::string_view key) {
  return find(key) != nullptr && as_boolean(at(key), in_quotes(key));
}

int Attributes::choice(std::string_view key, std::initializer_list<std::string_view> names) {
  if (find(key) == nullptr) return 0;
  const std::string& name = as_text(at(key), in_quotes(key));
  const auto* found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  std::string list;
  for (const std::string_view known : names)
    list += (list.empty() ? "" : " or ") + in_quotes(known);
  fail(ErrorKind::file, "unknown ", key, " ", in_quotes(name), "; expected ", list);
}

void Attributes::refuse_unknown(std::string_view prefix) const {
  for (const auto& [key, value] : object_.get_ref<const Json::object_t&>()) {
    if (key.starts_with(prefix) && std::ranges::count(taken_, &value) == 0) {
      fail(ErrorKind::file, "unknown attribute ", in_quotes(key), may_be_newer);
    }
  }
}

}  // namespace pumice::detail
