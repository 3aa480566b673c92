#pragma once

// Tells text from binary data, by a file's first bytes.

#include <string>
#include <string_view>

namespace pumice::detail {

/// Drops a byte order mark. UTF-16 that has one becomes UTF-8 in `storage`, which is otherwise left
/// empty. Other bytes pass unchanged.
std::string_view without_text_encoding(std::string_view bytes, std::string& storage);

/// True unless there are control characters.
bool may_be_text(std::string_view bytes);

/// Also requires a line of nearly all ASCII, so that binary floats cannot pass by chance.
bool is_surely_text(std::string_view bytes);

/// False for any table of numbers, even in UTF-16 without a byte order mark.
bool is_surely_binary(std::string_view bytes);

}  // namespace pumice::detail
