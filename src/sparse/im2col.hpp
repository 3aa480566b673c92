#pragma once

// The contractions by way of a buffer of gathered rows and a dense product.

#include <string_view>

#include <pumice/sparse/neighbors.hpp>

#include "sparse/tap_table.hpp"

namespace pumice::detail {

/// `weights` is [taps, in, out].
Tensor im2col_conv(std::string_view op, const Stream& stream, const Tensor& features,
                   const Tensor& weights, TapTable& table, const sparse::ListOptions& options);

/// [taps * in, out].
Tensor im2col_filter_gradient(std::string_view op, const Stream& stream, const Tensor& features,
                              const Tensor& gradient, TapTable& table,
                              const sparse::ListOptions& options);

}  // namespace pumice::detail
