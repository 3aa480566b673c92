#pragma once

// The two contractions behind every convolution and gradient. A null table has one tap, which links
// each row to itself. They check their operands against the table and the filter.

#include <span>
#include <string_view>

#include "sparse/maps/tap_table.hpp"
#include "sparse/packed_filters.hpp"

namespace pumice::detail {

Tensor convolve(std::string_view op, const Stream& stream, const Tensor& features,
                PackedFilters& filter, const FilterUse& use, TapTable* table,
                const sparse::ConvOptions& options);

Tensor filter_gradient(std::string_view op, const Stream& stream, const Tensor& features,
                       const Tensor& gradient, const PackedFilters& filter, TapTable* table,
                       const sparse::GradientOptions& options);

/// Tells the stream's device that convolutions will run on these maps, so that it can prepare for
/// all of them at once.
void expect_convolutions(const Stream& stream, std::span<const sparse::KernelMap* const> maps);

/// Throws unless `operand` is [rows, channels] in the filter's dtype, and the taps agree.
void check_operand(std::string_view op, const char* name, const Tensor& operand, std::int64_t rows,
                   int channels, const PackedFilters& filter, const TapTable* table);

/// The kernel with this name, or the best one if the name is empty. Widens `problem` to float32 on
/// a device that has no kernel for its 16-bit dtype.
ConvVariant choose_variant(std::string_view op, const Stream& stream, ConvProblem& problem,
                           const std::string& name);

}  // namespace pumice::detail
