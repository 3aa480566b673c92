#pragma once

#include <cstdint>
#include <type_traits>

#include "core/jobs/conv.hpp"

namespace pumice::detail {

template <class T>
PUMICE_HD T for_tensor_cores(T value) {
  return value;
}

/// A float32's bits, with half of tf32's last place added, since tensor cores drop the rest.
PUMICE_HD inline std::uint32_t for_tensor_cores(std::uint32_t bits) {
  constexpr std::uint32_t exponent = 0x7f800000U;
  return (bits & exponent) == exponent ? bits : bits + 0x1000U;
}

/// Item: `run()` neighbouring elements of the packed filter.
template <class From, class To = From>
struct PackFilter {
  static constexpr int cost = 100;
  PlainFilter plain;
  FilterLayout layout;
  To* packed;

  /// A run of `layout.in_multiple` elements.
  struct alignas(16) Vector {
    static constexpr int size = 16 / sizeof(To);
    To at[size];
  };

  PUMICE_HD int run() const { return layout.in_multiple == 1 ? layout.panel : int{Vector::size}; }

  PUMICE_HD void operator()(std::int64_t item) const {
    const int in_channels = plain.in_channels;
    const int out_channels = plain.out_channels;
    const std::int64_t in_stride = plain.in_stride;
    const std::int64_t out_stride = plain.out_stride;
    const int runs_per_panel = layout.padded_in(in_channels) * layout.panel / run();
    const std::int64_t panel_index = item / runs_per_panel;
    const auto inside = static_cast<int>(item - panel_index * runs_per_panel);
    const int panels = layout.panels(out_channels);
    const std::int64_t tap = panel_index / panels;
    int out = static_cast<int>(panel_index - tap * panels) * layout.panel;
    int in = layout.in_multiple == 1 ? inside : inside * run();
    if (layout.stage_channels > 0) {
      const int vectors = layout.stage_channels / run();
      const int row = inside / vectors % layout.panel;
      out += channel_at(row);
      in = inside / vectors / layout.panel * layout.stage_channels +
           swizzled_vector(row, inside % vectors, vectors) * run();
    }
    const From* tap_weights = static_cast<const From*>(plain.weights) + tap * plain.tap_stride;
    const auto element = [&](int from, int to) {
      return from < in_channels && to < out_channels
                 ? static_cast<To>(tap_weights[from * in_stride + to * out_stride])
                 : To{};
    };
    if (layout.paired_multiple > 0) {
      out += in % 2 * (run() / 2);
      for (int i = 0; i < run(); ++i)
        packed[item * run() + i] = element(in / 2 * 2 + i % 2, out + i / 2);
      return;
    }
    if (layout.in_multiple == 1) {
      for (int i = 0; i < run(); ++i) packed[item * run() + i] = element(in, out + i);
      return;
    }
    Vector vector;
    if (layout.panel > 1 && layout.stage_channels == 0) {
      for (int i = 0; i < Vector::size; ++i) {
        vector.at[i] = element(in / layout.panel, out + in % layout.panel + i);
      }
      reinterpret_cast<Vector*>(packed)[item] = vector;
      return;
    }
    const From* source = tap_weights + in * in_stride + out * out_stride;
    const bool is_one_vector = std::is_same_v<From, To> && in_stride == 1 && out < out_channels &&
                               in + Vector::size <= in_channels &&
                               reinterpret_cast<std::uintptr_t>(source) % sizeof(Vector) == 0;
    if (is_one_vector) {
      vector = *reinterpret_cast<const Vector*>(source);
    } else {
      for (int i = 0; i < Vector::size; ++i) vector.at[i] = element(in + i, out);
    }
    for (int i = 0; layout.stage_channels > 0 && i < Vector::size; ++i) {
      vector.at[i] = for_tensor_cores(vector.at[i]);
    }
    reinterpret_cast<Vector*>(packed)[item] = vector;
  }
};

}  // namespace pumice::detail
