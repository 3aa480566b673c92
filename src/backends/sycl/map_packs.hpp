#pragma once

// Element-wise work on SYCL. A work-item handles one element of a grid, and takes only branches
// that all agree on, so that a CPU device's compiler can vectorise across them.

#include <array>
#include <cstdlib>
#include <utility>

#include "backends/gpu/pack.hpp"
#include "backends/sycl/grid_parts.hpp"

namespace pumice::detail::sycl_target {

/// One operand of a walk whose first axis is the grid's columns.
template <class T>
class GridOperand {
 public:
  template <int N>
  GridOperand(const Walk<N>& walk, int k, std::uint64_t constant = 0)
      : data_(walk.data[k]),
        constant_(data_ == nullptr ? static_cast<Bits>(constant) : 0),
        column_stride_(walk.strides[k][0] / bytes),
        row_stride_(walk.ndim > 1 ? walk.strides[k][1] : 0),
        plane_stride_(walk.ndim > 2 ? walk.strides[k][2] : 0) {
    if (column_stride_ == 0) access_ = data_ != nullptr ? Access::repeated : Access::constant;
    if (column_stride_ == 1) access_ = Access::dense;
  }

  bool is_transposed() const {
    return row_stride_ != 0 && std::abs(row_stride_) < std::abs(column_stride_) * bytes;
  }

  PUMICE_IN_KERNEL T* row_at(std::int64_t plane, std::int64_t row) const {
    return reinterpret_cast<T*>(data_ + plane * plane_stride_ + row * row_stride_);
  }

  PUMICE_IN_KERNEL Pack<T, 1> load(std::int64_t plane, std::int64_t row,
                                   std::int64_t column) const {
    const auto* first = reinterpret_cast<const Bits*>(row_at(plane, row));
    Bits bits = 0;
    if (access_ == Access::dense) {
      bits = first[column];
    } else if (access_ == Access::repeated) {
      bits = *first;
    } else if (access_ == Access::strided) {
      bits = first[column * column_stride_];
    }
    // Were the constant a fourth load, the compiler would merge all four into one gather.
    return {{from_bits<T>(bits | constant_)}};
  }

 private:
  static constexpr std::int64_t bytes = sizeof(T);
  using Bits = Word<sizeof(T)>;
  enum class Access : std::uint8_t { constant, dense, repeated, strided };

  char* data_;
  Bits constant_;
  Access access_ = Access::strided;
  std::int64_t column_stride_;  ///< In elements; the others are in bytes.
  std::int64_t row_stride_;
  std::int64_t plane_stride_;
};

template <int k, class T>
struct NumberedOperand : GridOperand<T> {};

template <class Body, class Out, class Numbers, class... In>
struct MapElements;

/// The target is dense along the columns.
template <class Body, class Out, int... k, class... In>
struct MapElements<Body, Out, std::integer_sequence<int, k...>, In...> : NumberedOperand<k, In>... {
  GridOperand<Out> target;
  Divisor rows_per_plane;
  Body body;

  static void submit(const Stream& stream, const Body& body, const Walk<1 + sizeof...(In)>& walk,
                     const std::array<Input, sizeof...(In)>& inputs) {
    const MapElements map{{GridOperand<In>(walk, k + 1, inputs[k].bits)}...,
                          GridOperand<Out>(walk, 0),
                          Divisor(walk.ndim > 1 ? walk.shape[1] : 1),
                          body};
    const bool crosses = (map.NumberedOperand<k, In>::is_transposed() || ...);
    launch_grid(stream, walk.count / walk.shape[0], walk.shape[0], map,
                crosses ? GroupShape::square : GroupShape::wide);
  }

  PUMICE_IN_KERNEL void operator()(std::int64_t line, std::int64_t column) const {
    std::int64_t plane = line;
    const std::int64_t row = rows_per_plane.peel(plane);
    Pack<Out, 1> out{};
    body(out, NumberedOperand<k, In>::load(plane, row, column)...);
    target.row_at(plane, row)[column] = out.lane[0];
  }
};

template <int Lanes, class Out, class... In, class Body>
void map_packs(const Stream& stream, const Body& body, const Tensor& target,
               const std::array<Input, sizeof...(In)>& inputs) {
  constexpr int count = 1 + sizeof...(In);
  using Map = MapElements<Body, Out, std::make_integer_sequence<int, count - 1>, In...>;
  std::array<const Tensor*, count> tensors{&target};
  for (int k = 1; k < count; ++k) tensors[k] = inputs[k - 1].tensor;
  GridParts<count>(stream, make_walk<count>(tensors), {sizeof(Out), sizeof(In)...},
                   [&](const Walk<count>& part) { Map::submit(stream, body, part, inputs); })
      .run();
}

}  // namespace pumice::detail::sycl_target
