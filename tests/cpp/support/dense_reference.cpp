#include "support/dense_reference.hpp"

#include <algorithm>
#include <cmath>

namespace pumice::testing {
namespace {

/// Zero outside the box round its sites.
class DenseGrid {
 public:
  explicit DenseGrid(const Scatter& input) : channels_(input.channels) {
    if (input.sites.empty()) return;
    low_ = high_ = input.sites.front();
    for (const Site& site : input.sites) {
      for (std::size_t a = 0; a < site.size(); ++a) {
        low_[a] = std::min(low_[a], site[a]);
        high_[a] = std::max(high_[a], site[a]);
      }
    }
    values_.resize((offset(high_) + 1) * channels_);
    for (std::size_t row = 0; row < input.sites.size(); ++row) {
      std::copy_n(&input.features[row * channels_], channels_,
                  &values_[offset(input.sites[row]) * channels_]);
    }
  }

  /// Null outside the box.
  const double* at(const Site& site) const {
    for (std::size_t a = 0; a < site.size(); ++a) {
      if (values_.empty() || site[a] < low_[a] || site[a] > high_[a]) return nullptr;
    }
    return &values_[offset(site) * channels_];
  }

 private:
  std::size_t offset(const Site& site) const {
    std::size_t index = 0;
    for (std::size_t a = 0; a < site.size(); ++a) {
      index = index * (high_[a] - low_[a] + 1) + (site[a] - low_[a]);
    }
    return index;
  }

  int channels_;
  Site low_, high_;
  Values values_;
};

/// Calls `visit(output row, tap, the input's features)` for each cell under each window.
template <class Visit>
void slide_window(const Scatter& input, const Geometry& geometry, const std::vector<Site>& outputs,
                  bool transposed, const Visit& visit) {
  Site last_tap = geometry.size;
  for (int& size : last_tap) --size;
  const std::vector<Site> taps = sites_in_box(Site(last_tap.size(), 0), last_tap);
  const DenseGrid grid(input);
  Site source;
  for (std::size_t row = 0; row < outputs.size(); ++row) {
    for (std::size_t tap = 0; tap < taps.size(); ++tap) {
      source = outputs[row];
      bool on_grid = true;
      for (std::size_t a = 0; a < last_tap.size(); ++a) {
        const int shift = taps[tap][a] * geometry.dilation[a] - geometry.padding[a];
        int& position = source[a + 1];
        on_grid = on_grid && (!transposed || (position - shift) % geometry.stride[a] == 0);
        position = transposed ? (position - shift) / geometry.stride[a]
                              : position * geometry.stride[a] + shift;
      }
      if (const double* features = on_grid ? grid.at(source) : nullptr) visit(row, tap, features);
    }
  }
}

Values correlate(const Scatter& input, const Values& weights, const Geometry& geometry,
                 const std::vector<Site>& outputs, bool transposed) {
  const std::size_t in = input.channels;
  const std::size_t out = weights.size() / geometry.taps() / in;
  Values result(outputs.size() * out);
  slide_window(input, geometry, outputs, transposed,
               [&](std::size_t row, std::size_t tap, const double* features) {
                 for (std::size_t i = 0; i < in; ++i) {
                   for (std::size_t o = 0; features[i] != 0 && o < out; ++o) {
                     result[row * out + o] += features[i] * weights[(tap * in + i) * out + o];
                   }
                 }
               });
  return result;
}

}  // namespace

int Geometry::taps() const {
  int product = 1;
  for (const int axis : size) product *= axis;
  return product;
}

Geometry Geometry::centred() const {
  Geometry result = *this;
  for (std::size_t a = 0; a < size.size(); ++a) {
    result.stride[a] = 1;
    result.padding[a] = (size[a] - 1) / 2 * dilation[a];
  }
  return result;
}

std::vector<Site> sites_in_box(const Site& low, const Site& high) {
  std::vector<Site> sites{{}};
  for (std::size_t a = 0; a < low.size(); ++a) {
    std::vector<Site> longer;
    for (const Site& start : sites) {
      for (int value = low[a]; value <= high[a]; ++value) {
        longer.push_back(start);
        longer.back().push_back(value);
      }
    }
    sites = std::move(longer);
  }
  return sites;
}

Values dense_conv(const Scatter& input, const Values& weights, const Geometry& geometry,
                  const std::vector<Site>& outputs) {
  return correlate(input, weights, geometry, outputs, false);
}

Values dense_conv_transpose(const Scatter& input, const Values& weights, const Geometry& geometry,
                            const std::vector<Site>& outputs) {
  return correlate(input, weights, geometry, outputs, true);
}

Gradients dense_gradients(const Scatter& input, const Values& weights, const Geometry& geometry,
                          const Scatter& gradient, bool transposed) {
  const std::size_t in = input.channels;
  const std::size_t out = gradient.channels;
  Gradients result{Values(input.features.size()), Values(weights.size())};
  // The other kind of convolution visits the same pairs, from the inputs' side.
  slide_window(gradient, geometry, input.sites, !transposed,
               [&](std::size_t row, std::size_t tap, const double* slope) {
                 for (std::size_t o = 0; o < out; ++o) {
                   for (std::size_t i = 0; slope[o] != 0 && i < in; ++i) {
                     const std::size_t weight = (tap * in + i) * out + o;
                     result.features[row * in + i] += slope[o] * weights[weight];
                     result.weights[weight] += slope[o] * input.features[row * in + i];
                   }
                 }
               });
  return result;
}

std::vector<Site> random_sites(std::mt19937& random, const Site& low, const Site& high,
                               double probability) {
  std::vector<Site> sites = sites_in_box(low, high);
  std::shuffle(sites.begin(), sites.end(), random);
  sites.resize(
      static_cast<std::size_t>(std::ceil(probability * static_cast<double>(sites.size()))));
  return sites;
}

Values random_values(std::mt19937& random, std::size_t count) {
  Values values(count);
  for (double& value : values) value = (static_cast<int>(random() % 65) - 32) / 32.0;
  return values;
}

Tensor tensor_of(const Values& values, const Shape& shape, DType dtype, Device device) {
  return Tensor::from_vector(values, shape).astype(dtype).to(device);
}

Tensor tensor_of(const std::vector<Site>& sites, int dims, Device device) {
  std::vector<int> flat;
  for (const Site& site : sites) flat.insert(flat.end(), site.begin(), site.end());
  return Tensor::from_vector(flat, {std::ssize(sites), dims + 1}, device);
}

std::vector<Site> sites_of(const sparse::Coordinates& coordinates) {
  const auto flat = coordinates.indices().to_vector<int>();
  std::vector<Site> sites;
  for (auto row = flat.begin(); row != flat.end(); row += coordinates.dims() + 1) {
    sites.emplace_back(row, row + coordinates.dims() + 1);
  }
  return sites;
}

double relative_error(const Tensor& actual, const Values& expected) {
  const Values values = actual.to_vector<double>();
  if (values.size() != expected.size()) return HUGE_VAL;
  double difference = 0;
  double norm = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    difference += (values[i] - expected[i]) * (values[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

}  // namespace pumice::testing
