#include "backends/cpu/tensor/vector_math.hpp"

#include <algorithm>

#include "core/formulas.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/tensor/vector_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/tensor/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

// Without a fused multiply-add the functions lose their accuracy, and the processor has no
// instructions for float16 either.
#if HWY_NATIVE_FMA

/// Calls `step(out, a, b)` on each `lanes` elements of the arrays. The last elements are padded to
/// that many, so that a value does not depend on its position.
template <class Out, class In, int inputs, int lanes, auto step>
void map_vectors(char* const* data, std::int64_t count, const void* /*context*/) {
  auto* out = reinterpret_cast<Out*>(data[0]);
  const auto* a = reinterpret_cast<const In*>(data[1]);
  const auto* b = reinterpret_cast<const In*>(data[inputs]);
  for (; count >= lanes; count -= lanes, out += lanes, a += lanes, b += lanes) step(out, a, b);
  if (count == 0) return;
  Out last_out[lanes];
  In last[2][lanes];
  for (int i = 0; i < lanes; ++i) {
    last[0][i] = a[i < count ? i : 0];
    last[1][i] = b[i < count ? i : 0];
  }
  step(last_out, last[0], last[1]);
  std::copy_n(last_out, count, out);
}

template <class T>
constexpr int lanes_of = hn::MaxLanes(Tag<T>());

/// Stores `results`, but for each NaN what the op's own formula gives.
template <Op op, class T>
HWY_NOINLINE void store_mended(Vector<T> results, T* out, const T* a, const T* b) {
  T values[lanes_of<T>];
  hn::StoreU(results, Tag<T>(), values);
  for (int i = 0; i < lanes_of<T>; ++i)
    out[i] = is_nan(values[i]) ? evaluate<op>(a[i], b[i]) : values[i];
}

/// Takes two vectors, so that the instructions for one fill the waits of the other.
template <Op op, class T>
HWY_INLINE void apply_function(T* out, const T* a, const T* b) {
  const Tag<T> tag;
  constexpr int next = lanes_of<T>;
  const auto first = Functions<T>::template apply<op>(LoadU(tag, a), LoadU(tag, b));
  const auto second = Functions<T>::template apply<op>(LoadU(tag, a + next), LoadU(tag, b + next));
  if (HWY_LIKELY(AllTrue(tag, And(first.valid, second.valid)))) {
    StoreU(first.values, tag, out);
    return StoreU(second.values, tag, out + next);
  }
  store_mended<op>(IfThenElse(first.valid, first.values, NaN(tag)), out, a, b);
  store_mended<op>(IfThenElse(second.valid, second.values, NaN(tag)), out + next, a + next,
                   b + next);
}

template <Op op, class T>
DenseLoop function_loop() {
  if constexpr (std::is_void_v<decltype(Functions<T>::template apply<op>(Vector<T>(),
                                                                         Vector<T>()))>) {
    return nullptr;
  } else {
    return map_vectors < T, T, is_unary<op> ? 1 : 2, 2 * lanes_of<T>, apply_function < op, T >> ;
  }
}

template <class T, int... ops>
DenseLoop function_loop(Op op, std::integer_sequence<int, ops...> /*every op*/) {
  static const DenseLoop loops[] = {function_loop<static_cast<Op>(ops), T>()...};
  return loops[static_cast<int>(op)];
}

DenseLoop find_math_loop(Op op, DType dtype) {
  if (dtype == DType::float32) return function_loop<float>(op, EveryOp());
  return dtype == DType::float64 ? function_loop<double>(op, EveryOp()) : nullptr;
}

using Half = hwy::float16_t;
using HalfTag = hn::Rebind<Half, Tag<float>>;

HWY_INLINE void widen(float* out, const Half* in, const Half* /*unused*/) {
  hn::StoreU(hn::PromoteTo(Tag<float>(), hn::LoadU(HalfTag(), in)), Tag<float>(), out);
}

HWY_INLINE void narrow(Half* out, const float* in, const float* /*unused*/) {
  hn::StoreU(hn::DemoteTo(HalfTag(), hn::LoadU(Tag<float>(), in)), HalfTag(), out);
}

DenseLoop find_cast_loop(DType to, DType from) {
  if (to == DType::float32 && from == DType::float16)
    return map_vectors<float, Half, 1, lanes_of<float>, widen>;
  if (to == DType::float16 && from == DType::float32)
    return map_vectors<Half, float, 1, lanes_of<float>, narrow>;
  return nullptr;
}

#else
DenseLoop find_math_loop(Op /*op*/, DType /*dtype*/) { return nullptr; }
DenseLoop find_cast_loop(DType /*to*/, DType /*from*/) { return nullptr; }
#endif

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail::cpu_target {

HWY_EXPORT(find_math_loop);
HWY_EXPORT(find_cast_loop);

DenseLoop vector_math_loop(Op op, DType dtype) {
  return HWY_DISPATCH_TABLE(find_math_loop)[loop_target().index](op, dtype);
}

DenseLoop vector_cast_loop(DType to, DType from) {
  return HWY_DISPATCH_TABLE(find_cast_loop)[loop_target().index](to, from);
}

}  // namespace pumice::detail::cpu_target
#endif
