#include "backends/cpu/tensor/tile_copy.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "backends/cpu/vector_loops.hpp"
#include "core/elements.hpp"

namespace pumice::detail::cpu_target {
namespace {

/// Elements of any type are moved as words, by memcpy so as not to break the aliasing rules.
template <class W>
W load(const char* address) {
  W word;
  std::memcpy(&word, address, sizeof word);
  return word;
}

template <class W>
void store(char* address, W word) {
  std::memcpy(address, &word, sizeof word);
}

/// `fixed_columns` is 0 for any number. Rows of points are too short to loop over.
template <class W, int fixed_columns>
void copy_rows(std::int64_t columns, std::int64_t rows, Block to, Block from) {
  if constexpr (fixed_columns > 0) columns = fixed_columns;
  for (std::int64_t row = 0; row < rows; ++row) {
    char* target = to.row(row, 0);
    const char* source = from.row(row, 0);
    for (std::int64_t i = 0; i < columns; ++i) {
      store(target + i * to.strides[0], load<W>(source + i * from.strides[0]));
    }
  }
}

template <class W>
void repeat_along_rows(std::int64_t columns, std::int64_t rows, Block to, Block from) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto word = load<W>(from.row(row, 0));
    char* target = to.row(row, 0);
    for (std::int64_t i = 0; i < columns; ++i) store(target + i * sizeof(W), word);
  }
}

/// Gathers one of `step` interleaved fields, such as the x of points.
template <class W, int step>
void gather_field(std::int64_t columns, std::int64_t rows, Block to, Block from) {
  for (std::int64_t row = 0; row < rows; ++row) {
    char* target = to.row(row, 0);
    const char* source = from.row(row, 0);
    PUMICE_INDEPENDENT
    for (std::int64_t i = 0; i < columns; ++i) {
      store(target + i * sizeof(W), load<W>(source + i * step * sizeof(W)));
    }
  }
}

template <class W>
void copy_dense_rows(std::int64_t columns, std::int64_t rows, Block to, Block from) {
  for (std::int64_t row = 0; row < rows; ++row) {
    std::memcpy(to.row(row, 0), from.row(row, 0), columns * sizeof(W));
  }
}

// GCC 11 has only its own spelling.
#if __has_builtin(__builtin_shufflevector)
#define PUMICE_SHUFFLE(a, b, picks) __builtin_shufflevector(a, b, (picks)...)
#else
#define PUMICE_SHUFFLE(a, b, picks) __builtin_shuffle(a, b, Vector{(picks)...})
#endif

/// Transposes a square of one vector for each row, by interleaving halves log2(side) times.
template <class W, int... lane>
void transpose_square(char* to, std::int64_t to_step, const char* from, std::int64_t from_step,
                      std::integer_sequence<int, lane...> /*lanes*/) {
  constexpr int side = sizeof...(lane);
  using Vector [[gnu::vector_size(side * sizeof(W))]] = W;
  Vector rows[side];
  (std::memcpy(&rows[lane], from + lane * from_step, sizeof(Vector)), ...);
#pragma GCC unroll 4
  for (int round = 1; round < side; round *= 2) {
    const Vector old[] = {rows[lane]...};
#pragma GCC unroll 8
    for (int i = 0; i < side / 2; ++i) {
      rows[2 * i] = PUMICE_SHUFFLE(old[i], old[i + side / 2], lane / 2 + lane % 2 * side);
      rows[2 * i + 1] =
          PUMICE_SHUFFLE(old[i], old[i + side / 2], (lane + side) / 2 + lane % 2 * side);
    }
  }
  (std::memcpy(to + lane * to_step, &rows[lane], sizeof(Vector)), ...);
}

#undef PUMICE_SHUFFLE

constexpr int narrow_vector_bytes = 16;

/// For a source whose columns are dense. The operand whose lines lie further apart is passed a few
/// whole lines at a time. The edges get narrower vectors, and then none.
template <class W, int vector_bytes>
void transpose(std::int64_t columns, std::int64_t rows, Block to, Block from) {
  constexpr int side = vector_bytes / sizeof(W);
  const std::int64_t whole_columns = columns / side * side;
  const std::int64_t whole_rows = rows / side * side;
  const auto at = [](Block block, std::int64_t column, std::int64_t row) {
    return Block{block.row(row, 0) + column * block.strides[0], block.strides};
  };
  const bool by_columns = std::abs(from.strides[0]) >= std::abs(to.strides[1]);
  for (std::int64_t i = 0; i < (by_columns ? whole_columns : whole_rows); i += side) {
    for (std::int64_t j = 0; j < (by_columns ? whole_rows : whole_columns); j += side) {
      const std::int64_t column = by_columns ? i : j;
      const std::int64_t row = by_columns ? j : i;
      for (std::int64_t next = i + side; next < i + 2 * side; ++next) {
        __builtin_prefetch(by_columns ? at(from, next, row).data : at(to, column, next).data);
      }
      transpose_square<W>(at(to, column, row).data, to.strides[1], at(from, column, row).data,
                          from.strides[0], std::make_integer_sequence<int, side>());
    }
  }
  constexpr auto copy_edge =
      vector_bytes > narrow_vector_bytes ? transpose<W, narrow_vector_bytes> : copy_rows<W, 0>;
  copy_edge(columns - whole_columns, whole_rows, at(to, whole_columns, 0),
            at(from, whole_columns, 0));
  copy_edge(columns, rows - whole_rows, at(to, 0, whole_rows), at(from, 0, whole_rows));
}

/// A square's rows must fit in the registers, which keeps small elements to narrow vectors.
template <class W>
auto choose_transpose() {
  return visit_simd([]<class S>() {
    constexpr int bytes =
        sizeof(W) >= 4 ? std::max(S::vector_bytes, narrow_vector_bytes) : narrow_vector_bytes;
    constexpr auto loop = transpose<W, bytes>;
    return bytes > narrow_vector_bytes ? static_cast<decltype(loop)>(S::template run<loop>) : loop;
  });
}

template <class W>
auto choose_copy(std::int64_t columns, const Block& to, const Block& from) {
  if (columns == 2) return copy_rows<W, 2>;
  if (columns == 3) return copy_rows<W, 3>;
  if (columns == 4) return copy_rows<W, 4>;
  if (to.strides[0] != sizeof(W)) return copy_rows<W, 0>;
  if (from.strides[0] == 0) return vectorised<repeat_along_rows<W>>();
  if (from.strides[0] == sizeof(W)) return copy_dense_rows<W>;
  if (from.strides[0] == 2 * sizeof(W)) return vectorised<gather_field<W, 2>>();
  if (from.strides[0] == 3 * sizeof(W)) return vectorised<gather_field<W, 3>>();
  if (from.strides[0] == 4 * sizeof(W)) return vectorised<gather_field<W, 4>>();
  return from.strides[1] == sizeof(W) ? choose_transpose<W>() : copy_rows<W, 0>;
}

}  // namespace

void copy_tile(int bytes, const Extent& extent, const Block& to, const Block& from) {
  if (to.strides[0] != bytes && to.strides[1] == bytes) {
    const auto turned = [](const Block& block) {
      return Block{block.data, {block.strides[1], block.strides[0], block.strides[2]}};
    };
    return copy_tile(bytes, {extent[1], extent[0], extent[2]}, turned(to), turned(from));
  }
  const auto copy =
      visit_word(bytes, [&]<class W>() { return choose_copy<W>(extent[0], to, from); });
  for (std::int64_t plane = 0; plane < extent[2]; ++plane) {
    copy(extent[0], extent[1], {to.row(0, plane), to.strides}, {from.row(0, plane), from.strides});
  }
}

}  // namespace pumice::detail::cpu_target
