#include "kernels/rows/batch_norm.hpp"

#include <pumice/sparse/batch_norm.hpp>

#include "core/op_stream.hpp"
#include "core/stream_words.hpp"
#include "kernels/rows/job.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

using Optional = std::optional<Tensor>;

constexpr std::string_view op = "batch_norm";
/// Keeps each row of the arrays that we allocate aligned for vectors.
constexpr int channel_multiple = 8;

template <class Sum>
Parameter<Sum> parameter(const char* name, const Optional& values, std::int64_t channels) {
  if (!values) return {};
  const bool is_read =
      is_floating(values->dtype()) && itemsize(values->dtype()) <= int{sizeof(Sum)};
  check_tensor(op, name, *values, {channels}, is_read ? values->dtype() : dtype_of<Sum>());
  return {values->data(), values->strides()[0], values->dtype()};
}

/// With dense rows. Default-made if absent.
Tensor rows_like(const Tensor& features, const char* name, const Optional& rows) {
  if (!rows) return {};
  check_tensor(op, name, *rows, features.shape(), features.dtype());
  return with_dense_rows(*rows);
}

std::int64_t row_stride(std::int64_t channels) { return round_up(channels, channel_multiple); }

/// Scratch for a RowSumJob, after two rows for the slopes.
Tensor make_scratch(const Tensor& features) {
  return empty({2 + 2 * RowSumJob::most_parts, row_stride(features.shape()[1])},
               sum_dtype(features.dtype()), features.device());
}

template <class Functor>
void sum_over_rows(const Stream& stream, const Tensor& features, const Tensor& scratch,
                   const Functor& functor) {
  submit(stream,
         RowSumJob{features.shape()[0], static_cast<int>(features.shape()[1]),
                   row_array<typename Functor::Sum>(scratch)[2], work_counters(stream), functor});
}

void check_has_elements(const Tensor& features, int least_rows) {
  check_features(op, "features", features, -1);
  if (features.shape()[0] >= least_rows && features.shape()[1] > 0) return;
  fail(ErrorKind::value, op, ": got features of shape ", features.shape(), "; expected at least [",
       least_rows, ", 1]");
}

}  // namespace

std::int64_t batch_norm_state_bytes(std::int64_t channels) {
  return norm_rows * row_stride(channels) * std::int64_t{sizeof(double)};
}

void batch_norm(const Tensor& features, const Optional& residual, const BatchNorm& norm,
                const Tensor& out, void* state) {
  const Stream& stream =
      op_stream(op, features, residual, norm.weight, norm.bias, norm.running_mean,
                norm.running_variance, norm.batches_seen, out);
  check_has_elements(features, norm.training ? 2 : 1);
  if (norm.batches_seen) check_tensor(op, "the batch count", *norm.batches_seen, {}, DType::int64);
  const std::int64_t rows = features.shape()[0];
  const std::int64_t channels = features.shape()[1];
  const Tensor x = with_dense_rows(features);
  const Tensor addend = rows_like(x, "the residual", residual);
  visit_float(x.dtype(), [&]<class T>() {
    using Sum = SumOf<T>;
    const PrepareNorm<T> prepare{
        parameter<Sum>("the weight", norm.weight, channels),
        parameter<Sum>("the bias", norm.bias, channels),
        parameter<Sum>("the running mean", norm.running_mean, channels),
        parameter<Sum>("the running variance", norm.running_variance, channels),
        static_cast<Sum>(norm.epsilon),
        {static_cast<Sum*>(state), row_stride(channels)}};
    if (norm.training) {
      void* seen = norm.batches_seen ? norm.batches_seen->data() : nullptr;
      sum_over_rows(
          stream, x, make_scratch(x),
          MeasureNorm<T>{row_array<const T>(x), rows, prepare, static_cast<Sum>(norm.momentum),
                         static_cast<std::int64_t*>(seen)});
    } else {
      for_each_row(stream, 1, channels, 4, prepare);
    }
    for_each_row(stream, rows, channels, 2,
                 ApplyNorm<T>{row_array<const T>(x),
                              {prepare.norm.values, prepare.norm.stride},
                              row_array<const T>(addend),
                              norm.relu,
                              row_array<T>(out)});
  });
}

Tensor repeat_batch_norm(const Tensor& features, const void* state, bool relu) {
  const Stream& stream = op_stream(op, features);
  check_has_elements(features, 1);
  const Tensor x = with_dense_rows(features);
  Tensor out = empty(x.shape(), x.dtype(), x.device());
  visit_float(x.dtype(), [&]<class T>() {
    for_each_row(stream, x.shape()[0], x.shape()[1], 2,
                 ApplyNorm<T>{row_array<const T>(x),
                              {static_cast<const SumOf<T>*>(state), row_stride(x.shape()[1])},
                              {},
                              relu,
                              row_array<T>(out)});
  });
  return out;
}

void batch_norm_gradients(const Tensor& gradient, const Tensor& features, bool relu,
                          const Optional& rectified, const void* state, bool training,
                          const BatchNormGradients& gradients) {
  const Stream& stream = op_stream(op, gradient, features, rectified, gradients.features,
                                   gradients.residual, gradients.weight, gradients.bias);
  check_has_elements(features, 1);
  const std::int64_t rows = features.shape()[0];
  const std::int64_t channels = features.shape()[1];
  const Tensor x = with_dense_rows(features);
  const Tensor given = rows_like(x, "the gradient", gradient);
  const Tensor y = rows_like(x, "the output", rectified);
  const Tensor slopes = make_scratch(x);
  visit_float(x.dtype(), [&]<class T>() {
    using Sum = SumOf<T>;
    const NormGradientRows<T> read{row_array<const T>(given),
                                   row_array<const T>(x),
                                   {static_cast<const Sum*>(state), row_stride(channels)},
                                   relu,
                                   row_array<const T>(y)};
    if (gradients.weight || gradients.bias || (training && gradients.features)) {
      sum_over_rows(
          stream, x, slopes,
          SumNormGradients<T>{read, rows,
                              parameter<Sum>("the weight's gradient", gradients.weight, channels),
                              parameter<Sum>("the bias's gradient", gradients.bias, channels),
                              row_array<Sum>(slopes)});
    }
    if (!gradients.features && !gradients.residual) return;
    const auto target = [](const Optional& out) {
      return out ? row_array<T>(*out) : RowArray<T>{};
    };
    for_each_row(
        stream, rows, channels, 3,
        ApplyNormGradient<T>{read, training ? row_array<const Sum>(slopes) : RowArray<const Sum>{},
                             target(gradients.features), target(gradients.residual)});
  });
}

}  // namespace pumice::detail
