#pragma once

#include <sstream>
#include <string>

#include <pumice/error.hpp>

namespace pumice::detail {

/// Joins the printed forms of `parts`.
template <class... Parts>
std::string join_text(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Throws an Error. Say what was received, what was expected and what to do.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, join_text(parts...));
}

}  // namespace pumice::detail
