#pragma once

// The limits on a model's JSON, and checked access to its values.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "core/fail.hpp"

namespace pumice::detail {

using Json = nlohmann::json;

/// Refuses repeated keys, deep nesting and more than a million values.
Json parse_json(std::string_view text, std::string_view what);

// Each throws if the value is anything else. `what` names it in the message.
bool as_boolean(const Json& json, std::string_view what);
std::int64_t as_integer(const Json& json, std::string_view what, std::int64_t low,
                        std::int64_t high);
double as_positive(const Json& json, std::string_view what);
const std::string& as_text(const Json& json, std::string_view what);
/// Short text that is safe to print: not empty, and without control characters.
const std::string& as_name(const Json& json, std::string_view what);
const std::vector<Json>& as_list(const Json& json, std::string_view what);

/// Hands out an object's members, and remembers which were asked for.
class Attributes {
 public:
  Attributes(const Json& object, std::string_view what);

  const Json* find(std::string_view key);
  // A member is required unless it has a default, which is `otherwise`.
  const Json& at(std::string_view key);
  std::int64_t integer(std::string_view key, std::int64_t low, std::int64_t high,
                       std::optional<std::int64_t> otherwise = {});
  /// One that float32 can hold.
  double number(std::string_view key, double otherwise);
  double positive(std::string_view key, std::optional<double> otherwise = {});
  /// False by default.
  bool flag(std::string_view key);
  /// The position of the member's text among `names`, of which the first is the default.
  int choice(std::string_view key, std::initializer_list<std::string_view> names);

  /// Throws if a key that starts with `prefix` was never asked for. Ignoring an attribute from a
  /// later release would give wrong results silently.
  void refuse_unknown(std::string_view prefix = "") const;

 private:
  const Json& object_;
  std::vector<const Json*> taken_;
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
