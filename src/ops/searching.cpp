// Binary searches in sorted tensors.

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/sorting.hpp>
#include <pumice/views.hpp>

#include "core/jobs/indexing.hpp"
#include "core/op_stream.hpp"
#include "ops/positions.hpp"
#include "ops/scalars.hpp"

namespace pumice {

using namespace detail;

Tensor searchsorted(const Tensor& sorted, const Operand& values, SearchSide side) {
  if (sorted.ndim() != 1) {
    fail(ErrorKind::value, "searchsorted: got shape ", sorted.shape(), "; expected one axis");
  }
  const Device device = sorted.device();
  const DType dtype = result_type(sorted, values);
  if (values.tensor() == nullptr) {
    const int outside = side_of_range(values.scalar(), dtype);
    if (outside != 0) return full({}, outside < 0 ? 0 : sorted.size(), DType::int64, device);
    return searchsorted(sorted, full({}, values.scalar(), dtype, device), side);
  }
  const Stream& stream = op_stream("searchsorted", sorted, *values.tensor());
  const Shape& shape = values.tensor()->shape();
  if (sorted.size() == 0 || values.tensor()->size() == 0) return zeros(shape, DType::int64, device);
  const Tensor elements = sorted.astype(dtype);
  const Tensor sought = values.tensor()->astype(dtype).contiguous();
  Tensor positions = empty(shape, DType::int64, device);
  submit(stream, IndexingJob{SearchSorted{.dtype = dtype,
                                          .sorted = elements.data(),
                                          .length = elements.size(),
                                          .stride = elements.strides()[0],
                                          .values = sought.data(),
                                          .positions = positions.data<std::int64_t>(),
                                          .count = sought.size(),
                                          .after_equals = side == SearchSide::right}});
  return positions;
}

Tensor isin(const Tensor& a, const Tensor& set) {
  op_stream("isin", a, set);
  check_sortable("isin", set.size());
  if (set.size() == 0) return zeros(a.shape(), DType::bool_, a.device());
  const Tensor sorted = sort(reshape(set, {set.size()}));
  const Tensor flat = reshape(a, {a.size()});
  // Promotion could round integers. One that this cast changes is unequal to whatever it finds.
  const bool has_floats = is_floating(a.dtype()) || is_floating(set.dtype());
  const Tensor sought = has_floats ? flat : flat.astype(set.dtype());
  // Without the last element, every position found is one of the set's.
  const Tensor nearest = gather_rows(sorted, searchsorted(slice(sorted, 0, {}, -1), sought));
  return reshape(equal(nearest, flat), a.shape());
}

}  // namespace pumice
