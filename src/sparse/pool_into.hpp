#pragma once

#include <pumice/sparse/pooling.hpp>

#include "core/jobs/conv.hpp"

namespace pumice::detail {

/// `sparse::pool` and then an epilogue. The rows of `out` may have gaps between them.
void pool_into(const Tensor& out, const Tensor& features, const sparse::KernelMap& map,
               sparse::Pooling pooling, const Epilogue& epilogue);

}  // namespace pumice::detail
