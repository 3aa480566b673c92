#pragma once

// Tells text from binary data, by a file's first bytes.

#include <string>
#include <string_view>

namespace pumice::detail {

/// Drops a byte-order mark, and turns UTF-16 into UTF-8 in `storage`. Other bytes pass unchanged.
std::string_view without_text_encoding(std::string_view bytes, std::string& storage);

/// True unless there are control characters.
bool may_be_text(std::string_view bytes);

/// Also needs enough of it, nearly all ASCII, that floats cannot pass by chance.
bool is_surely_text(std::string_view bytes);

}  // namespace pumice::detail
