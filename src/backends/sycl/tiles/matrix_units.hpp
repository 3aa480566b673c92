#pragma once

// The matrix units that there are kernels for. In each, a sub-group multiplies `rows` by `depth`
// elements with `depth` by `columns`, and sums in float32.

#include <algorithm>
#include <type_traits>

#include "backends/sycl/device_traits.hpp"
#include "backends/sycl/tiles/nvidia.hpp"
#include "backends/sycl/tiles/panels.hpp"

namespace pumice::detail::sycl_target {

namespace matrix = sycl::ext::oneapi::experimental::matrix;

/// `T` is a 16-bit float, or float for tf32.
template <class T, Vendor Maker, int Items, int Rows, int Columns>
struct MatrixUnit {
  using Element = T;
  using Staged = std::conditional_t<is_half<T>, T, Tf32>;
  static constexpr Vendor vendor = Maker;
  static constexpr int items = Items;
  static constexpr int sub_group_items = Items;
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int depth = 32 / sizeof(T);
  /// Whether it loads a left operand from its transpose.
  static constexpr bool reads_turned = Maker != Vendor::intel;

  /// A build for several vendors compiles each kernel for all of them.
#if defined(__NVPTX__)
  static constexpr bool is_for_this_target = Maker == Vendor::nvidia;
#elif defined(__gfx90a__)
  static constexpr bool is_for_this_target = Maker == Vendor::amd;
#elif defined(__AMDGCN__)
  static constexpr bool is_for_this_target = false;
#else
  static constexpr bool is_for_this_target = Maker == Vendor::intel;
#endif

  static bool is_in(const DeviceTraits& device) {
    using enum matrix::matrix_type;
    constexpr auto type = std::is_same_v<T, Float16> ? fp16 : is_half<T> ? bf16 : tf32;
    const auto allows = [](std::size_t wanted, std::size_t exactly, std::size_t most) {
      return exactly != 0 ? wanted == exactly : wanted <= most;
    };
    return device.vendor == Maker && std::ranges::count(device.sub_group_sizes, Items) > 0 &&
           std::ranges::any_of(device.matrix_shapes, [&](const matrix::combination& shape) {
             return shape.atype == type && shape.btype == type && shape.ctype == fp32 &&
                    shape.dtype == fp32 && allows(rows, shape.msize, shape.max_msize) &&
                    allows(columns, shape.nsize, shape.max_nsize) &&
                    allows(depth, shape.ksize, shape.max_ksize);
           });
  }

 private:
  using Team = sycl::sub_group;
  using Loaded =
      std::conditional_t<std::is_same_v<T, Float16>, sycl::half,
                         std::conditional_t<is_half<T>, sycl::ext::oneapi::bfloat16, float>>;
  using Factor = std::conditional_t<is_half<T>, Loaded, matrix::precision::tf32>;
  static constexpr auto row_major = matrix::layout::row_major;

 public:
  /// The loads that transpose 16-bit elements are our own, and give row-major fragments.
  template <bool turned>
  using Left = matrix::joint_matrix<Team, Factor, matrix::use::a, Rows, depth,
                                    turned && !is_half<T> ? matrix::layout::col_major : row_major>;
  using Right = matrix::joint_matrix<Team, Factor, matrix::use::b, depth, Columns, row_major>;
  using Sums = matrix::joint_matrix<Team, float, matrix::use::accumulator, Rows, Columns>;

  explicit MatrixUnit(sycl::nd_item<1> item) : team_(item.get_sub_group()) {}

  // All the items of a sub-group call each of these together. Pointers are to local memory.

  PUMICE_IN_KERNEL void meet() const { sycl::group_barrier(team_); }
  PUMICE_IN_KERNEL bool any(bool value) const { return sycl::any_of_group(team_, value); }
  PUMICE_IN_KERNEL void clear(Sums& sums) const { matrix::joint_matrix_fill(team_, sums, 0.F); }

  /// `line` and `element` are the fragment's first, in the panel as it is stored.
  template <bool turned, class Source>
  PUMICE_IN_KERNEL void load_left(Left<turned>& left, const Source& panel, int line,
                                  int element) const {
    load_factor<turned ? FragmentKind::turned_left : FragmentKind::left, Source::pitch>(
        left, &panel.at[line][element]);
  }
  template <class Source>
  PUMICE_IN_KERNEL void load_right(Right& right, const Source& panel, int line, int element) const {
    load_factor<FragmentKind::right, Source::pitch>(right, &panel.at[line][element]);
  }

  template <class AnyLeft>
  PUMICE_IN_KERNEL void add(Sums& sums, const AnyLeft& left, const Right& right) const {
    matrix::joint_matrix_mad(team_, sums, left, right, sums);
  }

  PUMICE_IN_KERNEL void load(Sums& sums, const float* from, int pitch) const {
    if constexpr (Maker == Vendor::amd) {
      each_own(sums,
               [&](float& sum, int along, int across) { sum = from[along * pitch + across]; });
    } else {
      matrix::joint_matrix_load(team_, sums, in_local(from), pitch, row_major);
    }
  }

  PUMICE_IN_KERNEL void store(Sums& sums, float* to, int pitch) const {
    if constexpr (Maker == Vendor::amd) {
      each_own(sums, [&](float& sum, int along, int across) { to[along * pitch + across] = sum; });
    } else {
      matrix::joint_matrix_store(team_, sums, in_local(to), pitch, row_major);
    }
  }

 private:
  template <class V>
  PUMICE_IN_KERNEL static auto in_local(V* pointer) {
    return sycl::address_space_cast<sycl::access::address_space::local_space,
                                    sycl::access::decorated::no>(pointer);
  }

  template <FragmentKind Kind, int Pitch, class Fragment>
  PUMICE_IN_KERNEL void load_factor(Fragment& fragment, const Staged* given) const {
    const auto* from = reinterpret_cast<const Loaded*>(given);
    if constexpr (targets_nvidia && is_half<T>) {
      load_from_local<Kind, Pitch>(fragment, given, team_.get_local_linear_id());
    } else if constexpr (Maker == Vendor::amd) {
      each_own(fragment, [&](Loaded& value, int along, int across) {
        value = from[Kind == FragmentKind::left ? across * Pitch + along : along * Pitch + across];
      });
    } else {
      matrix::joint_matrix_load(team_, fragment, in_local(from), Pitch);
    }
  }

  /// DPC++'s loads and stores for AMD suit only a work-group's first sub-group, so these follow the
  /// instruction's layout: an item holds a run of four along the depth, or along the sums' rows.
  template <class Fragment, class Visit>
  PUMICE_IN_KERNEL void each_own(Fragment& fragment, const Visit& visit) const {
    const auto lane = static_cast<int>(team_.get_local_linear_id());
    int along = lane / 16 * 4;
    matrix::joint_matrix_apply(team_, fragment,
                               [&](auto& value) { visit(value, along++, lane % 16); });
  }

  Team team_;
};

/// Calls `visit.operator()<Unit>()` for each unit of this build that multiplies `T`.
template <class T, class Visit>
void for_each_unit([[maybe_unused]] const Visit& visit) {
#ifdef PUMICE_SYCL_NVIDIA_UNITS
  visit.template operator()<MatrixUnit<T, Vendor::nvidia, 32, 16, 16>>();
#endif
#ifdef PUMICE_SYCL_AMD_UNITS
  if constexpr (is_half<T>) visit.template operator()<MatrixUnit<T, Vendor::amd, 64, 16, 16>>();
#endif
  if constexpr (builds_spirv) {
    // XMX in Xe-HPC and Xe2, and in Xe-HPG.
    visit.template operator()<MatrixUnit<T, Vendor::intel, 16, 8, 16>>();
    if constexpr (is_half<T>) visit.template operator()<MatrixUnit<T, Vendor::intel, 8, 8, 8>>();
  }
}

}  // namespace pumice::detail::sycl_target
