#pragma once

// Element-wise work on SYCL, over a grid. On a GPU a work-item handles a pack of a row's elements.
// On a CPU device it handles one, and takes only branches that all agree on, so that the device's
// compiler can vectorise across items.

#include <array>
#include <cstdlib>
#include <utility>

#include "backends/gpu/pack.hpp"
#include "backends/sycl/grid_parts.hpp"
#include "backends/sycl/vectors.hpp"

namespace pumice::detail::sycl_target {

/// One operand of a walk whose first axis is the grid's columns.
template <class T, int Lanes>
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
    const std::int64_t starts =
        reinterpret_cast<std::intptr_t>(data_) | row_stride_ | plane_stride_;
    if (column_stride_ == 1 && (Lanes == 1 || starts % (bytes * Lanes) == 0))
      access_ = Access::dense;
  }

  bool is_transposed() const {
    return row_stride_ != 0 && std::abs(row_stride_) < std::abs(column_stride_) * bytes;
  }

  /// `count` of the lanes exist.
  PUMICE_IN_KERNEL Pack<T, Lanes> load(std::int64_t plane, std::int64_t row, std::int64_t column,
                                       int count) const {
    const Bits* first = row_at(plane, row);
    if constexpr (Lanes == 1) {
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
    } else {
      Vector<Bits, Lanes> bits = constant_;
      if (access_ == Access::dense && count == Lanes) {
        bits = *reinterpret_cast<const Vector<Bits, Lanes>*>(first + column);
      } else if (access_ == Access::repeated) {
        bits = *first;
      } else if (access_ != Access::constant) {
        first += column * column_stride_;
#pragma unroll
        for (int i = 0; i < Lanes; ++i) {
          if (i < count) bits[i] = first[i * column_stride_];
        }
      }
      return bit_cast<Pack<T, Lanes>>(bits);
    }
  }

  /// For an operand whose columns are neighbours.
  PUMICE_IN_KERNEL void store(std::int64_t plane, std::int64_t row, std::int64_t column, int count,
                              const Pack<T, Lanes>& pack) const {
    Bits* first = row_at(plane, row) + column;
    if constexpr (Lanes > 1) {
      if (access_ == Access::dense && count == Lanes) {
        *reinterpret_cast<Vector<Bits, Lanes>*>(first) = bit_cast<Vector<Bits, Lanes>>(pack);
        return;
      }
    }
#pragma unroll
    for (int i = 0; i < Lanes; ++i) {
      if (i < count) first[i] = to_bits(pack.lane[i]);
    }
  }

 private:
  static constexpr std::int64_t bytes = sizeof(T);
  using Bits = Word<sizeof(T)>;
  enum class Access : std::uint8_t { constant, dense, repeated, strided };

  PUMICE_IN_KERNEL Bits* row_at(std::int64_t plane, std::int64_t row) const {
    return reinterpret_cast<Bits*>(data_ + plane * plane_stride_ + row * row_stride_);
  }

  char* data_;
  Bits constant_;
  Access access_ = Access::strided;
  std::int64_t column_stride_;  ///< In elements; the others are in bytes.
  std::int64_t row_stride_;
  std::int64_t plane_stride_;
};

template <int k, class T, int Lanes>
struct NumberedOperand : GridOperand<T, Lanes> {};

template <class Body, int Lanes, class Out, class Numbers, class... In>
struct MapElements;

/// The target is dense along the columns.
template <class Body, int Lanes, class Out, int... k, class... In>
struct MapElements<Body, Lanes, Out, std::integer_sequence<int, k...>, In...>
    : NumberedOperand<k, In, Lanes>... {
  GridOperand<Out, Lanes> target;
  Divisor rows_per_plane;
  std::int64_t columns;
  Body body;

  static void submit(const Stream& stream, const Body& body, const Walk<1 + sizeof...(In)>& walk,
                     const std::array<Input, sizeof...(In)>& inputs) {
    const MapElements map{{GridOperand<In, Lanes>(walk, k + 1, inputs[k].bits)}...,
                          GridOperand<Out, Lanes>(walk, 0),
                          Divisor(walk.ndim > 1 ? walk.shape[1] : 1),
                          walk.shape[0],
                          body};
    const bool crosses = (map.NumberedOperand<k, In, Lanes>::is_transposed() || ...);
    const GroupShape crossing = Lanes == 1 ? GroupShape::square : GroupShape::tall;
    launch_grid(stream, walk.count / walk.shape[0], ceil_div(walk.shape[0], Lanes), map,
                crosses ? crossing : GroupShape::wide);
  }

  PUMICE_IN_KERNEL void operator()(std::int64_t line, std::int64_t pack) const {
    std::int64_t plane = line;
    const std::int64_t row = rows_per_plane.peel(plane);
    const std::int64_t column = pack * Lanes;
    const int count =
        Lanes == 1 ? 1 : static_cast<int>(lesser<std::int64_t>(Lanes, columns - column));
    Pack<Out, Lanes> out{};
    body(out, NumberedOperand<k, In, Lanes>::load(plane, row, column, count)...);
    target.store(plane, row, column, count, out);
  }
};

template <int Lanes, class Out, class... In, class Body>
void map_packs(const Stream& stream, const Body& body, const Tensor& target,
               const std::array<Input, sizeof...(In)>& inputs) {
  constexpr int count = 1 + sizeof...(In);
  using Numbers = std::make_integer_sequence<int, count - 1>;
  std::array<const Tensor*, count> tensors{&target};
  for (int k = 1; k < count; ++k) tensors[k] = inputs[k - 1].tensor;
  const auto submit = [&](const Walk<count>& part) {
    if constexpr (builds_spirv) {
      if (!device_traits(stream.device()).is_gpu) {
        return MapElements<Body, 1, Out, Numbers, In...>::submit(stream, body, part, inputs);
      }
    }
    MapElements<Body, Lanes, Out, Numbers, In...>::submit(stream, body, part, inputs);
  };
  GridParts<count>(stream, make_walk<count>(tensors), {sizeof(Out), sizeof(In)...}, submit).run();
}

}  // namespace pumice::detail::sycl_target
