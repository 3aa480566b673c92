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

/// A norm's values for a span of channels.
template <class Values>
struct SpanNorm {
  Values mean;
  Values scale;
  Values bias;

  template <class Sum>
  PUMICE_HD Sum apply(Sum x, int c) const {
    return (x - mean.at[c]) * scale.at[c] + bias.at[c];
  }
};

template <class Sum, class Span>
PUMICE_HD auto load_norm(RowArray<const Sum> norm, Span span) {
  return SpanNorm<decltype(span.load(norm[0]))>{
      span.load(norm[norm_mean]), span.load(norm[norm_scale]), span.load(norm[norm_bias])};
}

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
    const Sum gain = weight.get(channel, 1);
    const Sum shift = bias.get(channel, 0);
    const Sum inverse_deviation = 1 / std::sqrt(variance + epsilon);
    norm[norm_mean][channel] = mean;
    norm[norm_scale][channel] = gain * inverse_deviation;
    norm[norm_bias][channel] = shift;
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
  PUMICE_HD static Sum median(Sum first, Sum middle, Sum last) {
    return greater(lesser(first, middle), lesser(greater(first, middle), last));
  }

  template <class Span>
  PUMICE_HD auto constants(Span span) const {
    const auto first = load(0, span);
    const auto middle = load(rows / 2, span);
    const auto last = load(rows - 1, span);
    auto centres = span.filled(Sum{0});
    span.each([&](int c) { centres.at[c] = median(first.at[c], middle.at[c], last.at[c]); });
    return centres;
  }

  template <class Span>
  PUMICE_HD auto load(std::int64_t row, Span span) const {
    return span.load(features[row]);
  }

  template <class Loaded, class Centres>
  PUMICE_HD void add(const Loaded& x, const Centres& centres, int c, Sum& sum, Sum& squares) const {
    const Sum deviation = static_cast<Sum>(x.at[c]) - centres.at[c];
    sum += deviation;
    squares += deviation * deviation;
  }

  PUMICE_HD void finish(int channel, Sum sum, Sum squares) const {
    const auto count = static_cast<Sum>(rows);
    const Sum offset = sum / count;
    const Sum spread = squares / count - offset * offset;
    const Sum variance = spread < 0 ? 0 : spread;
    const Sum mean =
        median(features[0][channel], features[rows / 2][channel], features[rows - 1][channel]) +
        offset;
    // Every load before any store, which a GPU would otherwise wait on one by one.
    const Sum old_mean = prepare.running_mean.get(channel, 0);
    const Sum old_variance = prepare.running_variance.get(channel, 0);
    const bool counts = channel == 0 && batches_seen != nullptr;
    const std::int64_t seen = counts ? *batches_seen : 0;
    prepare.fill(channel, mean, variance);
    prepare.running_mean.set(channel, blend(old_mean, mean));
    prepare.running_variance.set(channel, blend(old_variance, variance * count / (count - 1)));
    if (counts) *batches_seen = seen + 1;
  }

  PUMICE_HD Sum blend(Sum old, Sum value) const { return (1 - momentum) * old + momentum * value; }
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
    const auto own = load_norm(norm, span);
    span.write(out[row], [&](int c) {
      const Sum extra = addend.at[c];
      const Sum y = own.apply(static_cast<Sum>(x.at[c]), c) + (adds ? extra : Sum{0});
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
  RowArray<const Sum> norm;
  bool relu;
  /// The output, if a residual went into its ReLU. Otherwise the features tell where that was off.
  RowArray<const T> rectified;

  template <class Values>
  struct Loaded {
    Values gradient;
    Values x;
    Values y;
    bool has_relu;
    bool has_y;

    /// The gradient before the ReLU.
    template <class Norm>
    PUMICE_HD Sum passed(const Norm& own, int c) const {
      const Sum given = gradient.at[c];
      const Sum stored = y.at[c];
      const Sum computed = own.apply(stored, c);
      const bool is_off = (has_y ? stored : computed) <= 0;
      return has_relu && is_off ? Sum{0} : given;
    }
  };

  template <class Span>
  PUMICE_HD auto constants(Span span) const {
    return load_norm(norm, span);
  }

  template <class Span>
  PUMICE_HD auto load(std::int64_t row, Span span) const {
    const bool has_y = rectified.values != nullptr;
    return Loaded<decltype(span.load(features[row]))>{
        span.load(gradient[row]), span.load(features[row]),
        span.load(has_y ? rectified[row] : features[row]), relu, has_y};
  }
};

/// For RowSumJob. Finds the parameters' gradients, and what the statistics add to each row's:
/// `(x - mean) * slopes[0] + slopes[1]`.
template <class T>
struct SumNormGradients : NormGradientRows<T> {
  using Element = T;
  using Sum = SumOf<T>;
  std::int64_t rows;
  Parameter<Sum> of_weight;
  Parameter<Sum> of_bias;
  RowArray<Sum> slopes;

  template <class Loaded, class Norm>
  PUMICE_HD void add(const Loaded& row, const Norm& own, int c, Sum& sum, Sum& products) const {
    const Sum passed = row.passed(own, c);
    sum += passed;
    products += passed * (static_cast<Sum>(row.x.at[c]) - own.mean.at[c]);
  }

  PUMICE_HD void finish(int channel, Sum sum, Sum products) const {
    const Sum inverse_deviation = this->norm[norm_inverse_deviation][channel];
    const Sum share = -this->norm[norm_scale][channel] / static_cast<Sum>(rows);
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
  RowArray<const Sum> slopes;  ///< Null if the statistics do not depend on the rows.
  RowArray<T> of_features;
  RowArray<T> of_residual;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    const auto loaded = this->load(row, span);
    const auto own = this->constants(span);
    if (of_residual.values != nullptr) {
      span.write(of_residual[row], [&](int c) { return loaded.passed(own, c); });
    }
    if (of_features.values == nullptr) return;
    if (slopes.values == nullptr) {
      return span.write(of_features[row],
                        [&](int c) { return loaded.passed(own, c) * own.scale.at[c]; });
    }
    const auto slope = span.load(slopes[0]);
    const auto offset = span.load(slopes[1]);
    span.write(of_features[row], [&](int c) {
      return loaded.passed(own, c) * own.scale.at[c] +
             ((static_cast<Sum>(loaded.x.at[c]) - own.mean.at[c]) * slope.at[c] + offset.at[c]);
    });
  }
};

}  // namespace pumice::detail
