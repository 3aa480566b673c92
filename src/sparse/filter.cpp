#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/packed_filters.hpp"

namespace pumice {
namespace detail {
namespace {

constexpr std::int64_t max_channels = 1 << 20;

template <class Word>
Tensor pack(const Stream& stream, const Tensor& weights, const FilterLayout& layout) {
  const auto in = static_cast<int>(weights.shape(1));
  const auto out = static_cast<int>(weights.shape(2));
  Tensor packed = empty({weights.shape(0), layout.panels(out), layout.padded_in(in), layout.panel},
                        weights.dtype(), weights.device());
  const Strides& strides = weights.strides();
  for_each_item(stream, packed.size(),
                PackFilter<Word>{static_cast<const Word*>(weights.data()), strides[0], strides[1],
                                 strides[2], in, out, layout, static_cast<Word*>(packed.data())});
  return packed;
}

}  // namespace

PackedFilters::Entry& PackedFilters::entry(const FilterLayout& layout, DType dtype) {
  const std::scoped_lock lock(mutex_);
  for (Entry& known : entries_) {
    if (known.layout == layout && known.dtype == dtype) return known;
  }
  return entries_.emplace_back(layout, dtype);
}

const Tensor& PackedFilters::packed(const Stream& stream, const FilterLayout& layout, DType dtype) {
  return entry(layout, dtype).tensor.get(stream, [&] {
    const int bytes = itemsize(dtype);
    const auto run = bytes == 2   ? pack<std::uint16_t>
                     : bytes == 4 ? pack<std::uint32_t>
                                  : pack<std::uint64_t>;
    return run(stream, weights.astype(dtype), layout);
  });
}

}  // namespace detail

namespace sparse {

Filter::Filter(const Tensor& weights) {
  if (!is_floating(weights.dtype())) {
    detail::fail(ErrorKind::type, "filter: got ", weights.dtype(), " weights; expected floats");
  }
  const Shape& shape = weights.shape();
  if (shape.size() < 2 || shape.size() > 3 || weights.size() == 0 ||
      std::ranges::max(shape) > detail::max_channels) {
    detail::fail(ErrorKind::value, "filter: got weights of shape ", shape,
                 "; expected [taps, in, out] or [in, out], each from 1 to ", detail::max_channels);
  }
  packed_ = std::make_shared<detail::PackedFilters>(
      shape.size() == 3 ? weights : reshape(weights, {1, shape[0], shape[1]}));
}

const Tensor& Filter::weights() const { return packed_->weights; }

}  // namespace sparse
}  // namespace pumice
