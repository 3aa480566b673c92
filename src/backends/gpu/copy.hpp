#pragma once

#include "backends/gpu/pack.hpp"
#include "core/jobs/copy.hpp"

namespace pumice::detail::PUMICE_TARGET {

struct CopyPack {
  template <class P>
  PUMICE_HD void operator()(P& out, const P& in) const {
    out = in;
  }
};

inline void copy_words(const Stream& stream, const Tensor& target, Input source) {
  visit_word(itemsize(target.dtype()), [&]<class W>() {
    map_packs<pack_lanes(sizeof(W)), W, W>(stream, CopyPack{}, target, {source});
  });
}

template <class... Types>
struct TypeList {
  static_assert(sizeof...(Types) == dtype_count, "every dtype needs its casts");
};

using EveryType =
    TypeList<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
             std::uint16_t, std::uint32_t, std::uint64_t, Float16, BFloat16, float, double>;

/// One kernel casts between all the dtypes of two sizes. Those with float64 have their own, since
/// some devices refuse a kernel that mentions it.
template <class ToWord, class FromWord, bool with_float64>
struct CastPack {
  static constexpr int most_lanes = pack_lanes(std::max(sizeof(ToWord), sizeof(FromWord)));

  DType to;
  DType from;

  template <class Out, class In>
  PUMICE_HD PUMICE_IN_KERNEL void operator()(Out& out, const In& in) const {
    from_any(out, in, EveryType());
  }

  template <class Out, class In, class... From>
  PUMICE_HD PUMICE_IN_KERNEL void from_any(Out& out, const In& in, TypeList<From...> types) const {
    (to_any<From>(out, in, types), ...);
  }

  template <class From, class Out, class In, class... To>
  PUMICE_HD PUMICE_IN_KERNEL void to_any(Out& out, const In& in, TypeList<To...> /*types*/) const {
    (cast_if_chosen<To, From>(out, in), ...);
  }

  template <class To, class From, int lanes>
  PUMICE_HD PUMICE_IN_KERNEL void cast_if_chosen(Pack<ToWord, lanes>& out,
                                                 const Pack<FromWord, lanes>& in) const {
    if constexpr (sizeof(To) == sizeof(ToWord) && sizeof(From) == sizeof(FromWord) &&
                  !std::is_same_v<To, From> &&
                  with_float64 == (std::is_same_v<To, double> || std::is_same_v<From, double>)) {
      if (to != dtype_constant<To> || from != dtype_constant<From>) return;
      PUMICE_UNROLL
      for (int i = 0; i < lanes; ++i) {
        out.lane[i] = to_bits(convert<To>(from_bits<Stored<From>>(in.lane[i])));
      }
    }
  }
};

template <class ToWord, class FromWord, bool with_float64>
void cast(const Stream& stream, const CopyJob& job) {
  using Body = CastPack<ToWord, FromWord, with_float64>;
  map_packs<Body::most_lanes, ToWord, FromWord>(
      stream, Body{job.target.dtype(), job.source.dtype()}, job.target, {Input{&job.source}});
}

inline void copy_or_cast(const Stream& stream, const CopyJob& job) {
  const DType to = job.target.dtype();
  const DType from = job.source.dtype();
  if (to == from) return copy_words(stream, job.target, {&job.source});
  visit_word(itemsize(to), [&]<class ToWord>() {
    visit_word(itemsize(from), [&]<class FromWord>() {
      constexpr bool is_wide = sizeof(ToWord) == 8 || sizeof(FromWord) == 8;
      if (to == DType::float64 || from == DType::float64) {
        cast<ToWord, FromWord, is_wide>(stream, job);
      } else {
        cast<ToWord, FromWord, false>(stream, job);
      }
    });
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
