// The contraction over rows. Kernels sum splits of each tap's pairs, which are then added in order.

#include <cmath>

#include <pumice/views.hpp>

#include "core/layout.hpp"
#include "kernels/rows/job.hpp"
#include "ops/broadcasting.hpp"
#include "sparse/contractions.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

constexpr std::int64_t most_partial_bytes = 240'000'000;

PairSplits split_pairs(const Stream& stream, TapTable* table, std::int64_t rows, int wanted,
                       int chunk) {
  const int taps = table != nullptr ? table->taps : 1;
  // A split repays its partial sums only if it has two chunks or more. The number of pairs is not
  // known on the host, so assume that each row has four taps.
  const std::int64_t worthwhile = taps + rows * std::min(taps, 4) / (2 * chunk);
  const auto count = static_cast<int>(std::clamp<std::int64_t>(wanted, taps, worthwhile));
  if (table != nullptr) return table->pair_splits(stream, count, chunk);
  return {nullptr, nullptr, nullptr, static_cast<std::int32_t>(rows), count, chunk};
}

/// `sums` is [splits, in, out], and may be wider than `filter` on the last two.
void add_splits(const Stream& stream, const PairSplits& pairs, const Tensor& sums,
                const Tensor& filter) {
  const Shape& shape = filter.shape();
  const Strides& strides = filter.strides();
  visit_float(filter.dtype(), [&]<class T>() {
    for_each_row(stream, shape[0] * shape[1], shape[2], pairs.count / shape[0],
                 AddSplits<T>{pairs,
                              {sums.data<SumOf<T>>(), sums.strides()[1]},
                              static_cast<int>(sums.shape()[1]),
                              static_cast<int>(shape[1]),
                              filter.data<T>(),
                              strides[0],
                              strides[1],
                              strides[2]});
  });
}

/// Part `index` of an axis that is cut into lengths of `width`.
Tensor cut(const Tensor& tensor, int axis, std::int64_t index, std::int64_t width) {
  if (width >= tensor.shape()[axis]) return tensor;
  return slice(tensor, axis, index * width, (index + 1) * width);
}

void run_tuned(const Stream& stream, FilterGradientJob job, const Tensor& features,
               const Tensor& gradient, const Tensor& out) {
  const DType dtype = sum_dtype(job.problem.dtype);
  const std::int64_t room = most_partial_bytes / job.pairs.count / itemsize(dtype);
  const int multiple = job.variant.filter.in_multiple;
  const std::int64_t in = features.shape()[1];
  const std::int64_t width = gradient.shape()[1];
  const std::int64_t side =
      round_up(in, multiple) * round_up(width, multiple) <= room
          ? max_channels
          : std::max<std::int64_t>(static_cast<std::int64_t>(std::sqrt(room)) / 8 * 8, 8);
  for (std::int64_t i = 0; i * side < in; ++i) {
    const Tensor left = in_whole_vectors(cut(features, 1, i, side), multiple);
    for (std::int64_t o = 0; o * side < width; ++o) {
      const Tensor right = in_whole_vectors(cut(gradient, 1, o, side), multiple);
      const Tensor sums =
          empty({job.pairs.count, left.shape()[1], right.shape()[1]}, dtype, stream.device());
      job.problem.in_channels = static_cast<int>(left.shape()[1]);
      job.problem.out_channels = static_cast<int>(right.shape()[1]);
      job.features = left.data();
      job.feature_stride = left.strides()[0];
      job.gradient = right.data();
      job.gradient_stride = right.strides()[0];
      job.sums = sums.data();
      submit(stream, job);
      add_splits(stream, job.pairs, sums, cut(cut(out, 1, i, side), 2, o, side));
    }
  }
}

void run_depthwise(const Stream& stream, TapTable* table, const Tensor& features,
                   const Tensor& gradient, const Tensor& out) {
  constexpr int chunk = 32;
  constexpr int most_splits = 2048;
  const std::int64_t rows = gradient.shape()[0];
  const PairSplits pairs = split_pairs(stream, table, rows, most_splits, chunk);
  const DType dtype = sum_dtype(features.dtype());
  const std::int64_t side = most_partial_bytes / pairs.count / itemsize(dtype);
  for (std::int64_t c = 0; c * side < features.shape()[1]; ++c) {
    const Tensor left = with_dense_rows(cut(features, 1, c, side));
    const Tensor right = with_dense_rows(cut(gradient, 1, c, side));
    const Tensor sums = empty({pairs.count, 1, left.shape()[1]}, dtype, stream.device());
    visit_float(features.dtype(), [&]<class T>() {
      for_each_row(stream, pairs.count, left.shape()[1], 4 * rows / pairs.count + 1,
                   MultiplyPairs<T>{pairs, row_array<const T>(left), row_array<const T>(right),
                                    row_array<SumOf<T>>(sums)});
    });
    add_splits(stream, pairs, sums, cut(out, 2, c, side));
  }
}

}  // namespace

Tensor filter_gradient(std::string_view op, const Stream& stream, const Tensor& features,
                       const Tensor& gradient, const PackedFilters& filter, TapTable* table,
                       const sparse::GradientOptions& options) {
  check_operand(op, "features", features, table != nullptr ? table->inputs : -1, filter.in_channels,
                filter, table);
  const std::int64_t rows = table != nullptr ? table->rows : features.shape()[0];
  check_operand(op, "gradient", gradient, rows, filter.out_channels, filter, table);
  const Shape& shape = filter.weights.shape();
  const DType kept = filter.weights.dtype();
  if (options.out) {
    check_tensor(op, "out", *options.out, shape, kept);
    check_writable(op, *options.out);
  }
  const DType written = sum_dtype(kept) == sum_dtype(filter.dtype) ? kept : sum_dtype(filter.dtype);
  const bool in_place = options.out && written == kept && rows > 0 &&
                        !may_overlap(*options.out, features) &&
                        !may_overlap(*options.out, gradient);
  const Tensor out =
      in_place ? *options.out : (rows > 0 ? empty : zeros)(shape, written, stream.device());

  if (rows > 0 && filter.is_depthwise()) {
    run_depthwise(stream, table, features, gradient, out);
  } else if (rows > 0) {
    const auto in = static_cast<int>(shape[1]);
    const int width = filter.out_channels / filter.groups;
    FilterGradientJob job{};
    job.problem = {Contraction::filter_gradient,
                   filter.dtype,
                   options.allow_tf32,
                   table != nullptr && table->has_chains,
                   filter.taps,
                   in,
                   width,
                   rows};
    job.variant = choose_variant(op, stream, job.problem, options.kernel);
    job.pairs = split_pairs(stream, table, rows, job.variant.splits, job.variant.chunk);
    if (table != nullptr) job.chains = table->chains(stream);
    const Tensor left = features.astype(job.problem.dtype);
    const Tensor right = gradient.astype(job.problem.dtype);
    for (int group = 0; group < filter.groups; ++group) {
      run_tuned(stream, job, cut(left, 1, group, in), cut(right, 1, group, width),
                cut(out, 2, group, width));
    }
  }
  return options.out ? deliver(out, options.out) : out.astype(kept);
}

}  // namespace pumice::detail
