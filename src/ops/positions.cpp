#include "ops/positions.hpp"

#include <limits>

#include <pumice/ops/reductions.hpp>
#include <pumice/views.hpp>

#include "core/integer_math.hpp"
#include "core/jobs/indexing.hpp"
#include "core/jobs/primitives.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"

namespace pumice::detail {

Tensor nonzero_positions(const Tensor& a) {
  if (a.size() == 0) return empty({0}, DType::int64, a.device());
  const Tensor mask = a.astype(DType::bool_).contiguous();
  const Stream& stream = op_stream("nonzero", mask);
  const std::int64_t chunk_size = device_info(a.device()).is_gpu ? 32 : 4096;
  const Tensor counts = empty({ceil_div(a.size(), chunk_size)}, DType::int64, a.device());
  ListMask step{static_cast<const std::uint8_t*>(mask.data()), a.size(), chunk_size,
                counts.data<std::int64_t>(), nullptr};
  submit(stream, IndexingJob{step});

  const Tensor totals = cumsum(counts);
  Tensor positions = empty({select(totals, 0, -1).item<std::int64_t>()}, DType::int64, a.device());
  step.totals = totals.data<std::int64_t>();
  step.positions = positions.data<std::int64_t>();
  if (positions.size() > 0) submit(stream, IndexingJob{step});
  return positions;
}

Tensor positions_to_offsets(const Tensor& positions, const Shape& shape, const Strides& strides) {
  if (positions.size() == 0 || strides == row_major_strides(shape)) return positions;
  Tensor offsets = empty(positions.shape(), DType::int64, positions.device());
  submit(
      op_stream("index", positions),
      IndexingJob{PositionsToOffsets{positions.data<std::int64_t>(), offsets.data<std::int64_t>(),
                                     positions.size(), shape, strides}});
  return offsets;
}

Tensor gather_slices(const Tensor& a, const Tensor& positions, int axis) {
  Shape shape = a.shape();
  Strides strides = a.strides();
  shape[axis] = positions.size();
  strides[axis] = 0;
  Tensor gathered = empty(shape, a.dtype(), a.device());
  if (gathered.size() == 0) return gathered;
  Shape column{positions.size()};
  while (column.size() < a.ndim() - axis) column.push_back(1);
  const Tensor offsets =
      positions_to_offsets(positions.astype(DType::int64), {a.shape()[axis]}, {a.strides()[axis]});
  submit(op_stream("index", a, positions),
         IndexingJob{
             Gather{gathered, TensorAccess::view(a, shape, strides), reshape(offsets, column)}});
  return gathered;
}

Tensor gather_rows(const Tensor& a, const Tensor& rows) { return gather_slices(a, rows, 0); }

void check_sortable(std::string_view op, std::int64_t count) {
  if (count > std::numeric_limits<std::int32_t>::max()) {
    fail(ErrorKind::value, op, ": got ", count, " elements; the limit is 2^31 - 1");
  }
}

SortedPairs sort_pairs(const Tensor& keys, const Tensor& order, int bits) {
  SortedPairs sorted{empty({keys.size()}, keys.dtype(), keys.device()),
                     empty({keys.size()}, DType::int32, keys.device())};
  submit(op_stream("sort", keys, order),
         SortPairsJob{keys.data(), order.data<std::int32_t>(), sorted.keys.data(),
                      sorted.order.data<std::int32_t>(), static_cast<std::int32_t>(keys.size()),
                      itemsize(keys.dtype()), bits});
  return sorted;
}

}  // namespace pumice::detail
