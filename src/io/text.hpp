#pragma once

#include <string>
#include <string_view>

namespace pumice::detail {

/// Text from a file or a user, in single quotes and fit for a one-line message: control characters
/// and invalid UTF-8 are escaped, and anything past `limit` bytes is cut.
std::string in_quotes(std::string_view text, std::size_t limit = 60);

/// The byte as `\xNN`.
std::string escaped_byte(char byte);

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

/// The length of the UTF-8 character that `text` starts with, or 0 if it is invalid.
std::size_t utf8_length(std::string_view text);

/// Replaces bytes that are not UTF-8 with U+FFFD.
std::string as_utf8(std::string_view text);

}  // namespace pumice::detail
