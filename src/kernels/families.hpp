#pragma once

#include <vector>

#include <pumice/kernel/target.hpp>
#include <pumice/kernel/walk.hpp>

#include "core/backend.hpp"

// Each back end links one definition of each function here: a portable one from src/kernels, or its
// own.
namespace pumice::detail::PUMICE_TARGET {

void run(const Stream& stream, const CopyJob& job);
void run(const Stream& stream, const FillJob& job);
void run(const Stream& stream, const TriangleJob& job);
void run(const Stream& stream, const ElementwiseJob& job);
void run(const Stream& stream, const WhereJob& job);
void run(const Stream& stream, const ReduceJob& job);
void run(const Stream& stream, const ScanJob& job);
void run(const Stream& stream, const IndexingJob& job);
void run(const Stream& stream, const HashJob& job);
void run(const Stream& stream, const MatmulJob& job);
void run(const Stream& stream, const LinalgJob& job);
void run(const Stream& stream, const SortPairsJob& job);
void run(const Stream& stream, const PrefixSumJob& job);
void run(const Stream& stream, const GeometryJob& job);
void run(const Stream& stream, const RowJob& job);
void run(const Stream& stream, const RowSumJob& job);
void run(const Stream& stream, const ChannelsJob& job);
void run(const Stream& stream, const ConvJob& job);
void run(const Stream& stream, const FilterGradientJob& job);
void run(const Stream& stream, const AttentionJob& job);
void run(const Stream& stream, const DetectionJob& job);
void run(const Stream& stream, const SearchJob& job);
void run(const Stream& stream, const PointJob& job);
void run(const Stream& stream, const ContinuousJob& job);

/// A gather's shortcut. `rows` walks the starts of dense rows of `columns` elements of `bytes`
/// each: the target's, the source's, and their offsets. Returns false if it has left the work
/// undone.
bool try_gather_rows(const Stream& stream, const Walk<3>& rows, std::int64_t columns, int bytes);

std::vector<ConvVariant> list_conv_variants(int device, const ConvProblem& problem);
std::vector<ConvVariant> list_filter_gradient_variants(int device, const ConvProblem& problem);

template <class... Jobs>
KernelTable make_kernel_table(const std::tuple<Kernel<Jobs>...>& /*families*/) {
  return {static_cast<Kernel<Jobs>>(&run)...};
}

inline KernelTable kernel_table() { return make_kernel_table(KernelTable{}); }

}  // namespace pumice::detail::PUMICE_TARGET
