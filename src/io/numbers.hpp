#pragma once

#include <string_view>

#include <pumice/dtype.hpp>

namespace pumice::detail {

/// Parses all of `word` into the element at `target`, whatever the locale. False if it is no number
/// or `dtype` cannot hold it. An integer may be written as a float, such as 2.55e2.
bool parse_number(std::string_view word, DType dtype, void* target);

}  // namespace pumice::detail
