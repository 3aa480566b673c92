#include <pumice/sparse/coordinates.hpp>

#include <pumice/views.hpp>

#include "core/elements.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/coordinate_set.hpp"

namespace pumice {
namespace detail {
namespace {

void check_indices(const Tensor& indices, const std::vector<int>& extent) {
  if (!is_integer(indices.dtype()) || indices.dtype() == DType::uint64) {
    fail(ErrorKind::type, "coordinates: got ", indices.dtype(),
         " indices; expected int32, int64 or a narrower integer");
  }
  if (indices.ndim() != 2 || indices.shape(1) < 2 || indices.shape(1) > max_columns) {
    fail(ErrorKind::value, "coordinates: got the shape ", indices.shape(),
         "; expected [rows, 1 + dims], batch first, with 1 to ", max_grid_dims, " dims");
  }
  if (indices.shape(0) > max_rows) {
    fail(ErrorKind::value, "coordinates: got ", indices.shape(0), " rows; the limit is ", max_rows);
  }
  if (!extent.empty() && std::ssize(extent) != indices.shape(1) - 1) {
    fail(ErrorKind::value, "coordinates: the extent has ", extent.size(), " sizes for ",
         indices.shape(1) - 1, " axes");
  }
}

void check_extent(const Bounds& bounds, const std::vector<int>& extent) {
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    if (extent[axis] < 1) {
      fail(ErrorKind::value, "coordinates: axis ", axis, " has the extent ", extent[axis],
           "; expected at least 1");
    }
    const std::int64_t low = bounds.low[axis + 1];
    const std::int64_t high = bounds.high[axis + 1];
    if (low < 0 || high >= extent[axis]) {
      fail(ErrorKind::value, "coordinates: ", low < 0 ? low : high, " on axis ", axis,
           " is outside the grid, which runs from 0 to ", extent[axis] - 1);
    }
  }
}

Tensor build_slots(const Stream& stream, const Tensor& cells, std::uint32_t* repeats) {
  const std::int64_t rows = cells.shape()[0];
  Tensor slots = filled_bytes({RowTable::sized_for(rows).capacity()}, DType::uint32, stream, 0xff);
  for_each_item(stream, rows, InsertCells{lookup_in(cells, slots), repeats});
  return slots;
}

}  // namespace

CellLookup lookup_in(const Tensor& cells, const Tensor& slots) {
  CellLookup lookup{cell_array(cells), RowTable::sized_for(cells.shape()[0])};
  lookup.table.slots = static_cast<std::uint32_t*>(slots.data());
  return lookup;
}

CoordinateSet::CoordinateSet(const Stream& stream, const Tensor& indices, const Bounds& box,
                             std::vector<int> sizes, bool repeats)
    : device(indices.device()),
      rows(indices.shape()[0]),
      dims(static_cast<int>(indices.shape()[1]) - 1),
      bounds(box),
      extent(std::move(sizes)),
      may_repeat(repeats) {
  indices_.set(stream, TensorAccess::read_only(indices));
}

CellLookup CoordinateSet::lookup(const Stream& stream) {
  const Tensor& cells = indices(stream);
  return lookup_in(cells, slots_.get(stream, [&] { return build_slots(stream, cells, nullptr); }));
}

std::int64_t CoordinateSet::batch_count(std::string_view op,
                                        std::optional<std::int64_t> wanted) const {
  const std::int64_t least = rows > 0 ? bounds.high[0] + 1 : 0;
  if (wanted && (*wanted < least || *wanted > max_rows)) {
    fail(ErrorKind::value, op, ": got ", *wanted, " batches; these coordinates need ", least,
         " to ", max_rows);
  }
  return wanted.value_or(least);
}

}  // namespace detail

namespace sparse {

using namespace detail;

Coordinates::Coordinates(const Tensor& indices, std::vector<int> extent) {
  check_indices(indices, extent);
  const Stream& stream = op_stream("coordinates", indices);
  const Tensor cells = empty(indices.shape(), DType::int32, indices.device());
  const BoundsFinder finder(indices.device());
  const DType read_as = indices.dtype() == DType::int32 ? DType::int32 : DType::int64;
  visit_one_of<std::int32_t, std::int64_t>(read_as, [&]<class Index>() {
    const Tensor dense = indices.astype(read_as).contiguous();
    for_each_item(stream, indices.shape(0),
                  ImportCells<Index>{dense.data<Index>(), cell_array(cells), finder.summary()});
  });
  const Tensor slots = build_slots(stream, cells, &finder.summary()->repeats);
  const auto [bounds, bad_row, repeats] = finder.finish(stream, cells);
  if (bad_row) {
    const auto values = select(indices, 0, *bad_row).to_vector<std::int64_t>();
    fail(ErrorKind::value, "coordinates: row ", *bad_row, " is ",
         Shape(values.begin(), values.end()),
         "; the range is 0 to 2147483647 for the batch, and -2147483648 to 2147483647 for "
         "a coordinate");
  }
  check_extent(bounds, extent);
  *this = CoordinateSet::make(stream, cells, bounds, std::move(extent), repeats);
  set_->adopt_slots(stream, slots);
}

const Tensor& Coordinates::indices() const { return set_->indices(current_stream(device())); }

std::int64_t Coordinates::rows() const { return set_->rows; }

int Coordinates::dims() const { return set_->dims; }

Device Coordinates::device() const { return set_->device; }

const std::vector<int>& Coordinates::extent() const { return set_->extent; }

Tensor Coordinates::find(const Tensor& queries) const {
  if (queries.dtype() != DType::int32 || queries.ndim() != 2 || queries.shape(1) != dims() + 1) {
    fail(ErrorKind::value, "find: got ", queries.dtype(), " ", queries.shape(),
         "; expected int32 [count, ", dims() + 1, "]");
  }
  const Stream& stream = op_stream("find", indices(), queries);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(queries.data()) % 16 == 0;
  const Tensor dense = is_aligned ? queries.contiguous() : queries.copy();
  Tensor rows = empty({dense.shape(0)}, DType::int32, device());
  for_each_item(stream, rows.size(),
                FindCells{set_->lookup(stream), cell_array(dense), rows.data<std::int32_t>()});
  return rows;
}

}  // namespace sparse
}  // namespace pumice
