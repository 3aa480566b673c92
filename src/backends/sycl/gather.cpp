#include "backends/sycl/grid.hpp"
#include "core/elements.hpp"

namespace pumice::detail::sycl_target {
namespace {

template <class W>
struct GatherRow {
  /// Where an operand's rows start. Strides are in elements.
  template <class T>
  struct Rows {
    Rows(const Walk<3>& walk, int k)
        : data(reinterpret_cast<T*>(walk.data[k])),
          row_stride(walk.strides[k][0] / std::int64_t{sizeof(T)}),
          plane_stride(walk.ndim > 1 ? walk.strides[k][1] / std::int64_t{sizeof(T)} : 0) {}

    PUMICE_IN_KERNEL T* at(std::int64_t plane, std::int64_t row) const {
      return data + plane * plane_stride + row * row_stride;
    }

    T* data;
    std::int64_t row_stride;
    std::int64_t plane_stride;
  };

  Rows<W> target;
  Rows<const W> source;
  Rows<const std::int64_t> offsets;
  Divisor rows_per_plane;

  PUMICE_IN_KERNEL void operator()(std::int64_t line, std::int64_t column) const {
    std::int64_t plane = line;
    const std::int64_t row = rows_per_plane.peel(plane);
    target.at(plane, row)[column] = source.at(plane, row)[*offsets.at(plane, row) + column];
  }
};

}  // namespace

bool try_gather_rows(const Stream& stream, const Walk<3>& rows, std::int64_t columns, int bytes) {
  if (rows.ndim > 2) return false;
  visit_word(bytes, [&]<class W>() {
    launch_grid(stream, rows.count, columns,
                GatherRow<W>{{rows, 0}, {rows, 1}, {rows, 2}, Divisor(rows.shape[0])});
  });
  return true;
}

}  // namespace pumice::detail::sycl_target
