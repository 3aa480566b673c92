#pragma once

// Batch norm with a residual and a ReLU. Each direction sums over the rows, then maps each row.

#include <cmath>

#include <pumice/dtype.hpp>

#include "core/elements.hpp"
#include "core/integer_math.hpp"
#include "kernels/rows/channels.hpp"

namespace pumice::detail {

/// A float for each channel, in any dtype. It may be absent.
template <class Sum>
struct Parameter {
  void* values;
  std::int64_t stride;
  FloatUpTo<Sum> dtype;

  PUMICE_HD Sum get(int channel, Sum otherwise) const {
    if (values == nullptr) return otherwise;
    return dtype.with_typed(values,
                            [&](const auto* typed) -> Sum { return typed[channel * stride]; });
  }

  PUMICE_HD void set(int channel, Sum value) const {
    if (values == nullptr) return;
    dtype.with_typed(values,
                     [&]<class T>(T* typed) { typed[channel * stride] = static_cast<T>(value); });
  }
};

/// The rows of a norm's own array. The norm is `(x - mean) * scale + bias`.
enum NormRow { norm_mean, norm_scale, norm_bias, norm_inverse_deviation, norm_rows };

/// Row: the only one. Fills a norm's array from the running statistics.
template <class T>
struct PrepareNorm {
  using Element = T;
  using Sum = SumOf<T>;
  Parameter<Sum> weight;
  Parameter<Sum> bias;
  Parameter<Sum> running_mean;
  Parameter<Sum> running_variance;
  Sum epsilon;
  RowArray<Sum> norm;

  PUMICE_HD void fill(int channel, Sum mean, Sum variance) const {
    const Sum inverse_deviation = 1 / std::sqrt(variance + epsilon);
    norm[norm_mean][channel] = mean;
    norm[norm_scale][channel] = weight.get(channel, 1) * inverse_deviation;
    norm[norm_bias][channel] = bias.get(channel, 0);
    norm[norm_inverse_deviation][channel] = inverse_deviation;
  }

  template <class Span>
  PUMICE_HD void operator()(std::int64_t /*row*/, Span span) const {
    for (int channel = span.first; channel < span.first + span.count; ++channel) {
      fill(channel, running_mean.get(channel, 0), running_variance.get(channel, 1));
    }
  }
};

/// For RowSumJob. Fills a norm's array from the rows themselves, and updates the running values.
template <class T>
struct MeasureNorm {
  using Element = T;
  using Sum = SumOf<T>;
  RowArray<const T> features;
  std::int64_t rows;
  PrepareNorm<T> prepare;
  Sum momentum;
  std::int64_t* batches_seen;

  /// Squares are summed about a typical value, or a large mean would swamp the variance. The
  /// median of three is typical even if one row is an outlier.
  PUMICE_HD Sum centre(int channel) const {
    const Sum first = features[0][channel];
    const Sum middle = features[rows / 2][channel];
    const Sum last = features[rows - 1][channel];
    return greater(lesser(first, middle), lesser(greater(first, middle), last));
  }

  template <class Span>
  PUMICE_HD auto load(std::int64_t row, Span span) const {
    return span.load(features[row]);
  }

  template <class Loaded>
  PUMICE_HD void add(const Loaded& x, int c, Sum typical, Sum& sum, Sum& squares) const {
    const Sum deviation = static_cast<Sum>(x.at[c]) - typical;
    sum += deviation;
    squares += deviation * deviation;
  }

  PUMICE_HD void finish(int channel, Sum sum, Sum squares) const {
    const auto count = static_cast<Sum>(rows);
    const Sum offset = sum / count;
    const Sum spread = squares / count - offset * offset;
    const Sum variance = spread < 0 ? 0 : spread;
    const Sum mean = centre(channel) + offset;
    prepare.fill(channel, mean, variance);
    blend(prepare.running_mean, channel, mean);
    blend(prepare.running_variance, channel, variance * count / (count - 1));
    if (channel == 0 && batches_seen != nullptr) ++*batches_seen;
  }

  PUMICE_HD void blend(const Parameter<Sum>& running, int channel, Sum value) const {
    running.set(channel, (1 - momentum) * running.get(channel, 0) + momentum * value);
  }
};

/// Row: one of the features.
template <class T>
struct ApplyNorm {
  using Element = T;
  using Sum = SumOf<T>;
  RowArray<const T> features;
  RowArray<const Sum> norm;
  RowArray<const T> residual;
  bool relu;
  RowArray<T> out;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    const bool adds = residual.values != nullptr;
    const bool rectifies = relu;
    const auto x = span.load(features[row]);
    const auto addend = span.load(adds ? residual[row] : features[row]);
    const auto mean = span.load(norm[norm_mean]);
    const auto scale = span.load(norm[norm_scale]);
    const auto bias = span.load(norm[norm_bias]);
    span.write(out[row], [&](int c) {
      const Sum extra = addend.at[c];
      const Sum y = (static_cast<Sum>(x.at[c]) - mean.at[c]) * scale.at[c] + bias.at[c] +
                    (adds ? extra : Sum{0});
      return rectifies && y < 0 ? Sum{0} : y;
    });
  }
};

/// What both steps of the backward pass read of a row.
template <class T>
struct NormGradientRows {
  using Sum = SumOf<T>;
  RowArray<const T> gradient;
  RowArray<const T> features;
  RowArray<const T> rectified;  ///< Null without a ReLU.

  template <class Values>
  struct Loaded {
    Values gradient;
    Values x;
    Values y;
    bool has_relu;

    /// The gradient before the ReLU.
    PUMICE_HD Sum passed(int c) const {
      const Sum given = gradient.at[c];
      const bool is_off = static_cast<Sum>(y.at[c]) <= 0;
      return has_relu && is_off ? Sum{0} : given;
    }
  };

  template <class Span>
  PUMICE_HD auto load(std::int64_t row, Span span) const {
    const bool has_relu = rectified.values != nullptr;
    return Loaded<decltype(span.load(features[row]))>{
        span.load(gradient[row]), span.load(features[row]),
        span.load(has_relu ? rectified[row] : features[row]), has_relu};
  }
};

/// For RowSumJob. Finds the parameters' gradients, and what the statistics add to each row's:
/// `(x - mean) * slopes[0] + slopes[1]`.
template <class T>
struct SumNormGradients : NormGradientRows<T> {
  using Element = T;
  using Sum = SumOf<T>;
  std::int64_t rows;
  RowArray<const Sum> norm;
  Parameter<Sum> of_weight;
  Parameter<Sum> of_bias;
  RowArray<Sum> slopes;

  PUMICE_HD Sum centre(int channel) const { return norm[norm_mean][channel]; }

  template <class Loaded>
  PUMICE_HD void add(const Loaded& row, int c, Sum mean, Sum& sum, Sum& products) const {
    const Sum passed = row.passed(c);
    sum += passed;
    products += passed * (static_cast<Sum>(row.x.at[c]) - mean);
  }

  PUMICE_HD void finish(int channel, Sum sum, Sum products) const {
    const Sum inverse_deviation = norm[norm_inverse_deviation][channel];
    const Sum share = -norm[norm_scale][channel] / static_cast<Sum>(rows);
    of_weight.set(channel, products * inverse_deviation);
    of_bias.set(channel, sum);
    slopes[0][channel] = products * inverse_deviation * inverse_deviation * share;
    slopes[1][channel] = sum * share;
  }
};

/// Row: one of the features. Either result may be null.
template <class T>
struct ApplyNormGradient : NormGradientRows<T> {
  using Element = T;
  using Sum = SumOf<T>;
  RowArray<const Sum> norm;
  RowArray<const Sum> slopes;  ///< Null if the statistics do not depend on the rows.
  RowArray<T> of_features;
  RowArray<T> of_residual;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    const auto loaded = this->load(row, span);
    const auto scale = span.load(norm[norm_scale]);
    if (of_residual.values != nullptr) {
      span.write(of_residual[row], [&](int c) { return loaded.passed(c); });
    }
    if (of_features.values == nullptr) return;
    if (slopes.values == nullptr) {
      return span.write(of_features[row], [&](int c) { return loaded.passed(c) * scale.at[c]; });
    }
    const auto mean = span.load(norm[norm_mean]);
    const auto slope = span.load(slopes[0]);
    const auto offset = span.load(slopes[1]);
    span.write(of_features[row], [&](int c) {
      return loaded.passed(c) * scale.at[c] +
             ((static_cast<Sum>(loaded.x.at[c]) - mean.at[c]) * slope.at[c] + offset.at[c]);
    });
  }
};

}  // namespace pumice::detail
