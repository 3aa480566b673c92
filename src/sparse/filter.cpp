#include <pumice/views.hpp>

#include "core/elements.hpp"
#include "core/fail.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/packed_filters.hpp"
#include "sparse/rows.hpp"

namespace pumice {
namespace detail {
namespace {

/// Weights that a PackFilter can read, and room for what it makes of them.
struct Packing {
  Packing(const Tensor& given, const FilterLayout& wanted, DType dtype)
      : weights(given.dtype() == DType::float32 && itemsize(dtype) == 2 ? given
                                                                        : given.astype(dtype)),
        layout(wanted),
        plain{weights.data(),
              weights.strides()[0],
              weights.strides()[1],
              weights.strides()[2],
              static_cast<int>(weights.shape(1)),
              static_cast<int>(weights.shape(2)),
              weights.dtype() != dtype},
        packed(empty({weights.shape(0), layout.panels(plain.out_channels),
                      layout.padded_in(plain.in_channels), layout.panel},
                     dtype, weights.device())) {}

  template <class From, class To = From>
  void run_as(const Stream& stream) const {
    const PackFilter<From, To> pack{plain, layout, static_cast<To*>(packed.data())};
    for_each_item(stream, packed.size() / pack.run(), pack);
  }

  void run(const Stream& stream) const {
    if (plain.narrows) {
      return packed.dtype() == DType::float16 ? run_as<float, Float16>(stream)
                                              : run_as<float, BFloat16>(stream);
    }
    visit_word(itemsize(packed.dtype()), [&]<class W>() {
      // No float has one byte, so there is no kernel for that size.
      run_as<Word<std::max<int>(sizeof(W), 2)>>(stream);
    });
  }

  Tensor weights;
  FilterLayout layout;
  PlainFilter plain;
  Tensor packed;
};

}  // namespace

Tensor PackedFilters::view(const FilterUse& use) const {
  Tensor all = use.reverses_taps ? slice(weights, 0, {}, {}, -1) : weights;
  if (is_depthwise()) return all;
  const std::int64_t width = out_channels / groups;
  const Tensor group = slice(all, 2, use.group * width, (use.group + 1) * width);
  return use.transposed ? transpose(group, {0, 2, 1}) : group;
}

const Tensor& PackedFilters::packed(const Stream& stream, const FilterUse& use,
                                    const FilterLayout& layout) {
  return packed_[{use, layout, dtype}].get(stream, [&] {
    const Packing packing(view(use), layout, dtype);
    packing.run(stream);
    return packing.packed;
  });
}

void PackedFilters::contract(const Stream& stream, const FilterUse& use, ConvJob& job) {
  const FilterLayout& layout = job.variant.filter;
  const DType stored = job.problem.dtype;
  bool is_submitted = false;
  const Tensor& known = packed_[{use, layout, stored}].get(stream, [&] {
    const Packing packing(stored == dtype ? view(use) : view(use).astype(dtype), layout, stored);
    if (packing.packed.size() > job.variant.packs_elements) {
      packing.run(stream);
      return packing.packed;
    }
    // The kernel packs the filter itself. It must be submitted before this function returns,
    // because other streams then take the filter as ready.
    job.plain = packing.plain;
    job.filter = packing.packed.data();
    submit(stream, job);
    is_submitted = true;
    return packing.packed;
  });
  if (is_submitted) return;
  job.filter = known.data();
  submit(stream, job);
}

}  // namespace detail

namespace sparse {

Filter::Filter(const Tensor& weights, int groups, std::optional<DType> dtype) {
  using detail::max_channels;
  for (const DType given : {weights.dtype(), dtype.value_or(weights.dtype())}) {
    if (!is_floating(given)) {
      detail::fail(ErrorKind::type, "filter: got ", given, " weights; expected floats");
    }
  }
  const Shape& shape = weights.shape();
  if (shape.size() < 2 || shape.size() > 3 || weights.size() == 0 ||
      std::ranges::max(shape) > max_channels) {
    detail::fail(ErrorKind::value, "filter: got weights of shape ", shape,
                 "; expected [taps, in, out] or [in, out], each from 1 to ", max_channels);
  }
  if (groups < 1 || shape.back() % groups != 0 || weights.shape(-2) * groups > max_channels) {
    detail::fail(ErrorKind::value, "filter: cannot split weights of shape ", shape, " into ",
                 groups, " groups; they must divide the outputs, and have up to ", max_channels,
                 " inputs in all");
  }
  packed_ = std::make_shared<detail::PackedFilters>(
      shape.size() == 3 ? weights : reshape(weights, {1, shape[0], shape[1]}), groups,
      dtype.value_or(weights.dtype()));
}

const Tensor& Filter::weights() const { return packed_->weights; }

int Filter::groups() const { return packed_->groups; }

DType Filter::dtype() const { return packed_->dtype; }

}  // namespace sparse
}  // namespace pumice
