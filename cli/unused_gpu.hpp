#pragma once

#include <string>
#include <vector>

namespace pumice::cli {

/// For a machine whose best device is the CPU: a line for each make of GPU that it has nonetheless,
/// which says why that cannot be used.
std::vector<std::string> unused_gpu_warnings();

}  // namespace pumice::cli
