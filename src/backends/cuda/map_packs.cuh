#pragma once

// Element-wise work on CUDA. A work-item handles a pack of consecutive elements, which it moves
// with one instruction wherever an operand's layout allows.

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include <pumice/kernel/walk.hpp>

#include "backends/gpu/pack.hpp"
#include "core/integer_math.hpp"

namespace pumice::detail::cuda_target {

enum class Access : std::uint8_t {
  constant,
  dense,       ///< The whole operand is one aligned array.
  dense_rows,  ///< Each pack is, though they lie apart.
  strided,
};

/// Deals packs to work-items in tiles, so that a warp covers a few rows as well as a few columns,
/// and uses whole cache sectors of a transposed operand too. By default, packs go in order.
class PackTiles {
 public:
  PackTiles() = default;
  PackTiles(std::int64_t rows, std::int64_t packs_per_row)
      : rows_(rows), packs_per_row_(packs_per_row), across_(ceil_div(packs_per_row, tile_packs)) {}

  std::int64_t items(std::int64_t packs) const {
    return rows_ > 0 ? round_up(rows_, tile_rows) * across_.value() * tile_packs : packs;
  }
  /// -1 for an item beyond an edge.
  PUMICE_HD std::int64_t pack_of(std::int64_t item) const {
    if (rows_ == 0) return item;
    const auto id = static_cast<int>(item & (tile_rows * tile_packs - 1));
    std::int64_t tile = item / (tile_rows * tile_packs);
    const std::int64_t pack = across_.peel(tile) * tile_packs + id % 4 + id / 128 * 4;
    const std::int64_t row = tile * tile_rows + id / 4 % tile_rows;
    return row < rows_ && pack < packs_per_row_ ? row * packs_per_row_ + pack : -1;
  }

  static constexpr int tile_rows = 32;
  static constexpr int tile_packs = 8;

 private:
  std::int64_t rows_ = 0;
  std::int64_t packs_per_row_ = 0;
  Divisor across_{1};
};

template <int N, int Lanes>
class PackedOperands {
 public:
  PackedOperands(const Tensor& target, const std::array<Input, N - 1>& inputs,
                 const std::array<int, N>& bytes)
      : locator_(walk_of(target, inputs)) {
    for (int k = 0; k < N; ++k) {
      access_[k] = choose_access(k, bytes[k]);
      constants_[k] = k > 0 ? inputs[k - 1].bits : 0;
    }
  }

  PackTiles tiles() const {
    const Walk<N>& walk = locator_.walk;
    if (walk.ndim < 2 || walk.shape[0] % Lanes != 0 ||
        walk.shape[0] / Lanes < PackTiles::tile_packs || walk.shape[1] < PackTiles::tile_rows) {
      return {};
    }
    for (int k = 0; k < N; ++k) {
      const std::int64_t down = std::abs(walk.strides[k][1]);
      if (access_[k] != Access::constant && down != 0 && down < std::abs(walk.strides[k][0])) {
        return {walk.count / walk.shape[0], walk.shape[0] / Lanes};
      }
    }
    return {};
  }

  template <class T, int k>
  PUMICE_HD Pack<T, Lanes> load(std::int64_t first) const {
    Pack<T, Lanes> pack;
    if (const char* whole = whole_pack<T, k>(first)) {
      pack = *reinterpret_cast<const Pack<T, Lanes>*>(whole);
      return pack;
    }
    PUMICE_UNROLL
    for (int i = 0; i < Lanes; ++i) pack.lane[i] = from_bits<T>(constants_[k]);
    if (access_[k] == Access::constant) return pack;
    each_lane<k>(first, [&](int i, char* at) { pack.lane[i] = *reinterpret_cast<const T*>(at); });
    return pack;
  }

  template <class T>
  PUMICE_HD void store(std::int64_t first, const Pack<T, Lanes>& pack) const {
    if (char* whole = whole_pack<T, 0>(first)) {
      *reinterpret_cast<Pack<T, Lanes>*>(whole) = pack;
    } else {
      each_lane<0>(first, [&](int i, char* at) { *reinterpret_cast<T*>(at) = pack.lane[i]; });
    }
  }

 private:
  static Walk<N> walk_of(const Tensor& target, const std::array<Input, N - 1>& inputs) {
    std::array<const Tensor*, N> tensors{&target};
    for (int k = 1; k < N; ++k) tensors[k] = inputs[k - 1].tensor;
    return make_walk<N>(tensors);
  }

  Access choose_access(int k, std::int64_t bytes) const {
    const Walk<N>& walk = locator_.walk;
    if (walk.data[k] == nullptr) return Access::constant;
    const std::int64_t pack_bytes = bytes * Lanes;
    if (reinterpret_cast<std::intptr_t>(walk.data[k]) % pack_bytes != 0) return Access::strided;
    bool dense = true;
    bool dense_rows = walk.strides[k][0] == bytes && walk.shape[0] % Lanes == 0;
    for (int axis = 0; axis < walk.ndim; bytes *= walk.shape[axis++]) {
      dense = dense && walk.strides[k][axis] == bytes;
      dense_rows = dense_rows && (axis == 0 || walk.strides[k][axis] % pack_bytes == 0);
    }
    if (dense) return Access::dense;
    return dense_rows ? Access::dense_rows : Access::strided;
  }

  /// The address of a pack that can be moved at once, or null.
  template <class T, int k>
  PUMICE_HD char* whole_pack(std::int64_t first) const {
    char* data = locator_.walk.data[k];
    if (access_[k] == Access::dense && first + Lanes <= locator_.walk.count) {
      return data + first * static_cast<std::int64_t>(sizeof(T));
    }
    if (access_[k] == Access::dense_rows) return data + locator_.offset(k, first);
    return nullptr;
  }

  /// Steps along a row, and locates an element afresh only where a row begins.
  template <int k, class Visit>
  PUMICE_HD void each_lane(std::int64_t first, const Visit& visit) const {
    const Walk<N>& walk = locator_.walk;
    char* at = nullptr;
    int left_in_row = 0;
    PUMICE_UNROLL
    for (int i = 0; i < Lanes; ++i) {
      if (left_in_row == 0) {
        if (first + i >= walk.count) return;
        std::int64_t column = 0;
        if (i > 0 && walk.ndim == 2) {
          at += walk.strides[k][1] - walk.shape[0] * walk.strides[k][0];
        } else {
          at = walk.data[k];
          locator_.unravel(first + i, [&](int axis, std::int64_t position) {
            at += position * walk.strides[k][axis];
            if (axis == 0) column = position;
          });
        }
        left_in_row = static_cast<int>(lesser<std::int64_t>(walk.shape[0] - column, Lanes));
      }
      visit(i, at);
      at += walk.strides[k][0];
      --left_in_row;
    }
  }

  Locator<N> locator_;
  Access access_[N];
  std::uint64_t constants_[N];
};

template <class Body, int Lanes, class Out, class... In>
struct MapPacks {
  PackedOperands<1 + sizeof...(In), Lanes> operands;
  Body body;
  PackTiles tiles = operands.tiles();

  PUMICE_HD PUMICE_IN_KERNEL void operator()(std::int64_t item) const {
    const std::int64_t pack = tiles.pack_of(item);
    if (pack >= 0) map(pack * Lanes, std::make_integer_sequence<int, sizeof...(In)>());
  }

  template <int... k>
  PUMICE_HD PUMICE_IN_KERNEL void map(std::int64_t first,
                                      std::integer_sequence<int, k...> /*inputs*/) const {
    Pack<Out, Lanes> out{};
    body(out, operands.template load<In, k + 1>(first)...);
    operands.store(first, out);
  }
};

template <int Lanes, class Out, class... In, class Body>
void map_packs(const Stream& stream, const Body& body, const Tensor& target,
               const std::array<Input, sizeof...(In)>& inputs) {
  const MapPacks<Body, Lanes, Out, In...> map{{target, inputs, {sizeof(Out), sizeof(In)...}}, body};
  launch(stream, map.tiles.items(ceil_div(target.size(), Lanes)), map);
}

}  // namespace pumice::detail::cuda_target
