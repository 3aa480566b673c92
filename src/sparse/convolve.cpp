// The contraction that serves forward, transposed and feature-gradient passes.

#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/stream_words.hpp"
#include "kernels/rows/job.hpp"
#include "ops/broadcasting.hpp"
#include "sparse/contractions.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

using sparse::ConvOptions;

void check_epilogue(std::string_view op, const ConvOptions& options, const Shape& out,
                    DType dtype) {
  const auto check_channel_values = [&](const char* name, const Tensor& values) {
    check_tensor(op, name, values, {out[1]}, is_floating(values.dtype()) ? values.dtype() : dtype);
  };
  if (options.scale) check_channel_values("scale", *options.scale);
  if (options.bias) check_channel_values("bias", *options.bias);
  if (options.residual) check_tensor(op, "residual", *options.residual, out, dtype);
  const Activation::Kind kind = options.activation.kind;
  if (options.relu && kind != Activation::Kind::none && kind != Activation::Kind::relu) {
    fail(ErrorKind::value, op, ": got both relu and another activation; expected one of them");
  }
  if (!options.out) return;
  check_tensor(op, "out", *options.out, out, dtype);
  check_writable(op, *options.out);
}

/// Like may_overlap, but sees that two column slices of one matrix share nothing.
bool may_share_elements(const Tensor& a, const Tensor& b) {
  if (!may_overlap(a, b)) return false;
  const std::int64_t stride = a.strides()[0];
  if (stride <= 0 || stride != b.strides()[0]) return true;
  const std::int64_t apart =
      (static_cast<const char*>(b.data()) - static_cast<const char*>(a.data())) /
      itemsize(a.dtype());
  const std::int64_t column = apart - floor_div(apart, stride) * stride;
  return column < a.shape()[1] || column + b.shape()[1] > stride;
}

/// In the dtype that the kernel computes in, with dense rows. An absent one is default-made.
struct Operands {
  Operands(const Tensor& given, const ConvOptions& options, DType dtype, bool keeps_narrow_bias)
      : features(with_dense_rows(given.astype(dtype))), activation(options.activation) {
    if (options.relu) activation.kind = Activation::Kind::relu;
    if (options.scale) scale = options.scale->astype(sum_dtype(dtype)).contiguous();
    if (options.bias) {
      const bool is_kept = keeps_narrow_bias && options.bias->dtype() == dtype;
      bias = options.bias->astype(is_kept ? dtype : sum_dtype(dtype)).contiguous();
    }
    if (options.residual) residual = with_dense_rows(options.residual->astype(dtype));
  }

  bool allow_writing(const Tensor& target) const {
    const bool is_residual =
        target.data() == residual.data() && target.strides() == residual.strides();
    return target.dtype() == features.dtype() && has_dense_rows(target) &&
           !may_overlap(target, scale) && !may_overlap(target, bias) &&
           !may_share_elements(target, features) &&
           (is_residual || !may_share_elements(target, residual));
  }

  Operands of_group(int group, int groups) const {
    Operands part = *this;
    for (Tensor* tensor : {&part.features, &part.scale, &part.bias, &part.residual, &part.out}) {
      const std::int64_t width = tensor->shape().back() / groups;
      if (width > 0) *tensor = slice(*tensor, -1, group * width, (group + 1) * width);
    }
    return part;
  }

  Epilogue epilogue() const {
    const bool has_narrow_bias = bias.data() != nullptr && itemsize(bias.dtype()) == 2;
    return {scale.data(),          bias.data(),     residual.data(),
            residual.strides()[0], has_narrow_bias, activation};
  }

  Tensor features;
  Tensor scale;
  Tensor bias;
  Tensor residual;
  Tensor out;
  Activation activation;
};

void run_tuned(const Stream& stream, ConvJob job, const Operands& operands, PackedFilters& filter,
               const FilterUse& use, TapTable* table) {
  const int multiple = job.variant.filter.in_multiple;
  const Tensor features =
      job.variant.reads_part_vectors && has_aligned_rows(operands.features, multiple)
          ? operands.features
          : in_whole_vectors(operands.features, multiple);
  job.feature_channels = static_cast<int>(features.shape()[1]);
  job.problem.in_channels = round_up(job.feature_channels, multiple);
  job.features = features.data();
  job.feature_stride = features.strides()[0];
  job.out = operands.out.data();
  job.out_stride = operands.out.strides()[0];
  if (table != nullptr) {
    job.chains = table->chains(stream);
    if (job.variant.wants_sorted_tiles) {
      job.tiles = table->sorted_tiles(stream);
    } else {
      job.table = table->entries(stream).data<std::int32_t>();
    }
  }
  if (job.variant.wants_counters) job.counters = work_counters(stream);
  job.epilogue = operands.epilogue();
  filter.contract(stream, use, job);
}

void run_depthwise(const Stream& stream, const Operands& operands, PackedFilters& filter,
                   const FilterUse& use, TapTable* table) {
  const FilterLayout rows_of_taps{8, 1};
  const Tensor& weights = filter.packed(stream, {.reverses_taps = use.reverses_taps}, rows_of_taps);
  visit_float(filter.dtype, [&]<class T>() {
    const SumTaps<T> sum{.taps = table != nullptr ? table->tap_rows(stream) : TapRows{{}, 1, {}},
                         .features = row_array<const T>(operands.features),
                         .out = row_array<T>(operands.out),
                         .filter = row_array<const T>(weights),
                         .epilogue = operands.epilogue()};
    const auto run = [&](const auto& functor) {
      for_each_row(stream, operands.out.shape()[0], filter.out_channels, filter.taps, functor);
    };
    if (sum.epilogue.has_rare_activation()) return run(ActivateTaps<T>{sum});
    run(sum);
  });
}

}  // namespace

Tensor convolve(std::string_view op, const Stream& stream, const Tensor& features,
                PackedFilters& filter, const FilterUse& use, TapTable* table,
                const ConvOptions& options) {
  const int in = use.transposed ? filter.out_channels : filter.in_channels;
  const int out = use.transposed ? filter.in_channels : filter.out_channels;
  check_operand(op, use.transposed ? "gradient" : "features", features,
                table != nullptr ? table->inputs : -1, in, filter, table);
  const Shape shape{table != nullptr ? table->rows : features.shape()[0], out};
  check_epilogue(op, options, shape, filter.dtype);

  ConvJob job{};
  job.problem = {Contraction::conv,   filter.dtype,
                 options.allow_tf32,  table != nullptr && table->has_chains,
                 filter.taps,         in / filter.groups,
                 out / filter.groups, shape[0]};
  if (!filter.is_depthwise()) job.variant = choose_variant(op, stream, job.problem, options.kernel);
  Operands operands(features, options, job.problem.dtype, job.variant.reads_narrow_bias);
  const bool in_place = options.out && operands.allow_writing(*options.out);
  operands.out = in_place ? *options.out : empty(shape, job.problem.dtype, features.device());

  if (shape[0] > 0 && filter.is_depthwise()) {
    run_depthwise(stream, operands, filter, use, table);
  } else if (shape[0] > 0 && filter.groups == 1) {
    run_tuned(stream, job, operands, filter, use, table);
  } else if (shape[0] > 0) {
    for (FilterUse part = use; part.group < filter.groups; ++part.group) {
      run_tuned(stream, job, operands.of_group(part.group, filter.groups), filter, part, table);
    }
  }
  return options.out ? deliver(operands.out, options.out) : operands.out.astype(filter.dtype);
}

}  // namespace pumice::detail
