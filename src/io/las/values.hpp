#pragma once

// Turns a field's values into those that a LAS record stores.

#include <span>

#include "io/codecs.hpp"
#include "io/las/layout.hpp"

namespace pumice::detail {

/// The values in the dimension's dtype, if it holds them all.
std::optional<Tensor> stored_values(const Tensor& values, const LasDimension& dimension);

/// The same for a scaled dimension, taking each value from `stored` where that scales to it.
std::optional<Tensor> stored_values(const Tensor& values, const LasDimension& dimension,
                                    const Tensor& stored);

/// Whether any value is not 0.
bool has_nonzero(const Tensor& values);

/// Chooses how an axis is stored, from all the values that it has been shown. It keeps the `given`
/// scaling if that reaches them; else it takes the coarsest power of ten from 0.001 down that keeps
/// them, or the finest that reaches them.
class AxisCoder {
 public:
  explicit AxisCoder(std::optional<LasDimension::Scaling> given) : given_(given) {}

  /// int32. A value that is not finite is stored as the first one that is.
  Tensor encode(const Tensor& values);

  LasDimension::Scaling scaling() const { return scaling_; }
  /// Counts the changes that make what `encode` gave earlier wrong.
  int revision() const { return revision_; }
  /// Forgets what was rounded, for a new pass over the values.
  void restart() { has_rounded_ = false; }
  void add_warnings(std::string_view name, WriteWarnings& warnings) const;

 private:
  void adapt(std::span<const double> values, DType dtype);

  std::optional<LasDimension::Scaling> given_;
  LasDimension::Scaling scaling_;
  std::optional<double> first_finite_;
  double low_ = 0;
  double high_ = 0;
  int digits_ = 0;
  int revision_ = 0;
  bool keeps_given_ = true;
  bool has_rounded_ = false;
};

/// Intensities or colours of 8 bits, or floats from 0 to 1, stretched over LAS's 16 bits.
std::optional<Tensor> stretched_values(const Tensor& values);

/// The points whose position is not finite, which LAS cannot hold.
std::vector<std::int64_t> rows_without_position(const PointCloud& cloud);

}  // namespace pumice::detail
