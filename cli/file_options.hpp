#pragma once

#include <pumice/survey.hpp>

#include "commands.hpp"

namespace pumice::cli {

/// Parses `--columns`, `--delimiter` and `--decimal`.
ReadOptions read_options(const Arguments& arguments);

/// Parses `--encoding`.
Encoding write_encoding(const Arguments& arguments);

/// Parses `--classes`, `--keep` and the other options for classes.
ClassOptions class_options(const Arguments& arguments);

}  // namespace pumice::cli
