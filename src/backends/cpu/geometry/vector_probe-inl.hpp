// A `Probe` that measures the 16 lanes of a node or a leaf at once. Included for each target.

#if defined(PUMICE_VECTOR_PROBE) == defined(HWY_TARGET_TOGGLE)
#ifdef PUMICE_VECTOR_PROBE
#undef PUMICE_VECTOR_PROBE
#else
#define PUMICE_VECTOR_PROBE
#endif

#include <bit>

#include <hwy/highway.h>

#include "kernels/search/probe.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
using LaneTag = hn::CappedTag<Real, tree_width>;
template <class Real>
constexpr int lanes_at_once = static_cast<int>(hn::MaxLanes(LaneTag<Real>()));

template <class Tag>
HWY_INLINE std::uint32_t bits_of(Tag tag, hn::Mask<Tag> mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(tag, mask, bytes);
  return bytes[0] | (hn::MaxLanes(Tag()) > 8 ? bytes[1] << 8 : 0);
}

/// Stores those of 16 values whose bit is set, and may overwrite up to 16 in all.
template <class T>
HWY_INLINE void store_chosen(const T* values, std::uint32_t lanes, T* target) {
  const LaneTag<T> tag;
  for (int i = 0; i < tree_width; i += lanes_at_once<T>) {
    const std::uint32_t part = lanes >> i & ((1U << lanes_at_once<T>)-1);
    const std::uint8_t bytes[8] = {static_cast<std::uint8_t>(part),
                                   static_cast<std::uint8_t>(part >> 8)};
    hn::StoreU(hn::Compress(hn::LoadU(tag, values + i), hn::LoadMaskBits(tag, bytes)), tag, target);
    target += std::popcount(part);
  }
}

template <class Real>
class VectorProbe : public Probe<Real> {
 public:
  HWY_INLINE VectorProbe(const TreeQueries<Real>& given, std::int64_t item)
      : Probe<Real>(given, item) {}

  /// Each of these gives the lanes that are within the limits, and writes all the distances.
  HWY_INLINE std::uint32_t to_boxes(const TreeNode<Real>& node, Real* distances) const {
    std::uint32_t near = 0;
    for (int i = 0; i < tree_width; i += lanes_at_once<Real>) {
      const Gaps gaps = join(box_gap(node, 0, i), box_gap(node, 1, i), box_gap(node, 2, i));
      near |= finish(gaps, distances + i) << i;
    }
    return near;
  }

  HWY_INLINE std::uint32_t to_points(const Real* leaf, Real* distances) const {
    const auto& at = this->at.along;
    std::uint32_t near = 0;
    for (int i = 0; i < tree_width; i += lanes_at_once<Real>) {
      const Real* column = leaf + i;
      Gaps gaps = join(point_gap(column, 0, at[0]), point_gap(column, 1, at[1]),
                       point_gap(column, 2, at[2]));
      for (int a = tree_axes; a < this->search.tree.axes; ++a) {
        const Vector gap = point_gap(column, a, this->search.queries.positions[this->query][a]);
        gaps.sum = hn::Add(gaps.sum, this->search.norm == Norm::l2 ? hn::Mul(gap, gap) : gap);
        gaps.largest = hn::Max(gaps.largest, gap);
      }
      std::uint32_t found = finish(gaps, distances + i);
      if (this->search.norm == Norm::maximum) found &= bits_of(tag, hn::Eq(gaps.sum, gaps.sum));
      if (this->search.skips_coincident) found &= bits_of(tag, hn::Gt(gaps.largest, hn::Zero(tag)));
      near |= found << i;
    }
    return near;
  }

 private:
  static constexpr LaneTag<Real> tag{};
  using Vector = hn::Vec<LaneTag<Real>>;
  struct Gaps {
    Vector sum;
    Vector largest;
  };

  HWY_INLINE Vector box_gap(const TreeNode<Real>& node, int axis, int lane) const {
    const Vector at = hn::Set(tag, this->at.along[axis]);
    const Vector below = hn::Sub(hn::Load(tag, node.low[axis] + lane), at);
    const Vector above = hn::Sub(at, hn::Load(tag, node.high[axis] + lane));
    return hn::Max(hn::Max(below, above), hn::Zero(tag));
  }
  HWY_INLINE static Vector point_gap(const Real* column, std::int64_t axis, Real at) {
    return hn::Abs(hn::Sub(hn::Load(tag, column + axis * tree_width), hn::Set(tag, at)));
  }
  HWY_INLINE Gaps join(Vector x, Vector y, Vector z) const {
    const Vector largest = hn::Max(hn::Max(x, y), z);
    if (this->search.norm != Norm::l2) return {hn::Add(hn::Add(x, y), z), largest};
    return {hn::Add(hn::Add(hn::Mul(x, x), hn::Mul(y, y)), hn::Mul(z, z)), largest};
  }
  HWY_INLINE std::uint32_t finish(const Gaps& gaps, Real* distances) const {
    const Vector distance = this->search.norm == Norm::maximum ? gaps.largest : gaps.sum;
    hn::StoreU(distance, tag, distances);
    return bits_of(tag, hn::And(hn::Le(gaps.largest, hn::Set(tag, this->radius)),
                                hn::Le(distance, hn::Set(tag, this->limit))));
  }
};

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
