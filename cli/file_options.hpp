#pragma once

#include <pumice/io/formats.hpp>

#include "commands.hpp"

namespace pumice::cli {

/// Parses `--columns`, `--delimiter` and `--decimal`.
ReadOptions read_options(const Arguments& arguments);

/// Parses `--encoding`.
Encoding write_encoding(const Arguments& arguments);

}  // namespace pumice::cli
