#pragma once

// A small JSON tree with checked access, so that one file alone compiles the parser.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/fail.hpp"

namespace pumice::detail {

struct Json {
  struct Member;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;

  // Defined where Member is complete.
  Json();
  Json(Json&&) noexcept;
  Json& operator=(Json&&) noexcept;
  ~Json();

  std::variant<std::monostate, bool, std::int64_t, double, std::string, Array, Object> value;

  // Each throws if the value is anything else. `what` names it in the message.
  bool boolean(std::string_view what) const;
  std::int64_t integer(std::string_view what, std::int64_t low, std::int64_t high) const;
  double positive_number(std::string_view what) const;
  float float_number(std::string_view what) const;
  const std::string& text(std::string_view what) const;
  /// Short text that is safe to print: not empty, and without control characters.
  const std::string& name(std::string_view what) const;
  const Array& array(std::string_view what) const;
  const Object& object(std::string_view what) const;
};

struct Json::Member {
  std::string key;
  Json json;
};

/// Refuses repeated keys, deep nesting and more than a million values.
Json parse_json(std::string_view text, std::string_view what);

/// `text` as a JSON string.
std::string json_string(std::string_view text);

/// Hands out an object's members, and remembers which were asked for.
class Members {
 public:
  Members(const Json& object, std::string_view what)
      : members_(object.object(what)), taken_(members_.size()) {}

  const Json* find(std::string_view key);
  const Json& at(std::string_view key);
  /// Throws if a key that starts with `prefix` was never asked for. Ignoring an attribute from a
  /// later release would give wrong results silently.
  void refuse_unknown(std::string_view prefix = "") const;

 private:
  const Json::Object& members_;
  std::vector<bool> taken_;
};

/// Ends the message about anything that the format does not have.
inline constexpr std::string_view may_be_newer = "; the file may need a newer Pumice";

/// Returns `action()`, and puts `place` before the message of any Error from it.
template <class Action>
auto within(std::string_view place, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.kind(), place, ": ", error.what());
  }
}

}  // namespace pumice::detail
