#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "core/device_code.hpp"
#include "core/elements.hpp"
#include "core/jobs/elementwise.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// The elements in a pack whose widest operand has `bytes` bytes.
constexpr int pack_lanes(std::size_t bytes, int most = 8) {
  return std::min(most, static_cast<int>(16 / bytes));
}

template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes) Pack {
  T lane[Lanes];
};

/// Calls `body(out, inputs...)` on packs of up to `Lanes` consecutive elements. Lanes past the end
/// hold zeros, and are not stored. Each device back end defines it.
template <int Lanes, class Out, class... In, class Body>
void map_packs(const Stream& stream, const Body& body, const Tensor& target,
               const std::array<Input, sizeof...(In)>& inputs);

}  // namespace pumice::detail::PUMICE_TARGET
