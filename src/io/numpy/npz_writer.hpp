#pragma once

#include <string>
#include <utility>
#include <vector>

#include <pumice/io/output_file.hpp>
#include <pumice/tensor.hpp>

namespace pumice::detail {

/// Writes named arrays as `numpy.savez` does. They may be on any device, and none is bfloat16.
void write_npz_arrays(OutputFile& file, const std::vector<std::pair<std::string, Tensor>>& arrays);

}  // namespace pumice::detail
