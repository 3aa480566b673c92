#pragma once

#include <string>
#include <string_view>

#include <pumice/dtype.hpp>

namespace pumice::detail {

/// Parses all of `word` into the element at `target`, whatever the locale. False if it is no number
/// or `dtype` cannot hold it. An integer may be written as a float, such as 2.55e2.
bool parse_number(std::string_view word, DType dtype, void* target);

/// Appends the element at `source`, at any alignment, with the fewest digits that read back as it.
/// A whole float ends in ".0".
void append_number(std::string& text, DType dtype, const void* source);

}  // namespace pumice::detail
