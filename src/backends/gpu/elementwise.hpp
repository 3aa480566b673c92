#pragma once

// Each type has three kernels, for cheap ops, costly ops and ops that give bool. They choose the op
// at run time, once for each pack.

#include "backends/gpu/pack.hpp"
#include "core/formulas.hpp"

namespace pumice::detail::PUMICE_TARGET {

enum class Group : std::uint8_t { cheap, costly, predicate };

constexpr Group group_of(bool gives_bool, Cost cost) {
  if (gives_bool) return Group::predicate;
  return cost == Cost::costly ? Group::costly : Group::cheap;
}

template <Op op, class T, Group group>
constexpr bool belongs =
    has_kernel<op, T> && group_of(is_predicate<op>, Formula<op>::rule.cost) == group;

template <class T, Group group>
struct ApplyFormula {
  static constexpr int most_lanes = pack_lanes(sizeof(T), group == Group::costly ? 4 : 8);
  using Result = std::conditional_t<group == Group::predicate, Stored<bool>, T>;
  template <int lanes>
  using Values = Pack<Computed<T>, lanes>;
  template <int lanes>
  using Results = Pack<Computed<Result>, lanes>;

  Op chosen;

  template <int lanes>
  PUMICE_HD PUMICE_IN_KERNEL void operator()(Pack<Result, lanes>& out, const Pack<T, lanes>& a,
                                             const Pack<T, lanes>& b) const {
    Results<lanes> results{};
    choose(results, widen(a), widen(b), EveryOp());
    PUMICE_UNROLL
    for (int i = 0; i < lanes; ++i) out.lane[i] = static_cast<Result>(results.lane[i]);
  }

  template <int lanes>
  PUMICE_HD static Values<lanes> widen(const Pack<T, lanes>& pack) {
    Values<lanes> values;
    PUMICE_UNROLL
    for (int i = 0; i < lanes; ++i) values.lane[i] = pack.lane[i];
    return values;
  }

  template <int lanes, int... ops>
  PUMICE_HD PUMICE_IN_KERNEL void choose(Results<lanes>& results, const Values<lanes>& a,
                                         const Values<lanes>& b,
                                         std::integer_sequence<int, ops...> /*every op*/) const {
    static_cast<void>((apply_if_chosen<static_cast<Op>(ops)>(results, a, b) || ...));
  }

  template <Op op, int lanes>
  PUMICE_HD PUMICE_IN_KERNEL bool apply_if_chosen(Results<lanes>& results, const Values<lanes>& a,
                                                  const Values<lanes>& b) const {
    if constexpr (belongs<op, T, group>) {
      if (chosen == op) {
        PUMICE_UNROLL
        for (int i = 0; i < lanes; ++i) results.lane[i] = evaluate<op>(a.lane[i], b.lane[i]);
        return true;
      }
    }
    return false;
  }
};

template <class T, Group group>
void run_group(const Stream& stream, const ElementwiseJob& job) {
  using Body = ApplyFormula<T, group>;
  map_packs<Body::most_lanes, typename Body::Result, T, T>(stream, Body{job.op}, job.target,
                                                           {job.a, job.b});
}

struct Choose {
  template <class W, int lanes>
  PUMICE_HD void operator()(Pack<W, lanes>& out, const Pack<Stored<bool>, lanes>& condition,
                            const Pack<W, lanes>& a, const Pack<W, lanes>& b) const {
    PUMICE_UNROLL
    for (int i = 0; i < lanes; ++i) {
      const W if_true = a.lane[i];
      const W if_false = b.lane[i];
      out.lane[i] = condition.lane[i] != 0 ? if_true : if_false;
    }
  }
};

inline void apply_op(const Stream& stream, const ElementwiseJob& job) {
  const OpTraits& traits = traits_of(job.op);
  visit_stored(job.dtype, [&]<class T>() {
    switch (group_of(traits.gives_bool, traits.cost)) {
      case Group::cheap: return run_group<T, Group::cheap>(stream, job);
      case Group::costly: return run_group<T, Group::costly>(stream, job);
      case Group::predicate: return run_group<T, Group::predicate>(stream, job);
    }
  });
}

inline void choose_where(const Stream& stream, const WhereJob& job) {
  visit_word(itemsize(job.target.dtype()), [&]<class W>() {
    map_packs<pack_lanes(sizeof(W)), W, Stored<bool>, W, W>(stream, Choose{}, job.target,
                                                            {Input{&job.condition}, job.a, job.b});
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
