#pragma once

#include <cstdint>

#include <pumice/export.hpp>

namespace pumice::detail {

/// Several launches of one kind of functor as one. Item: those of each part in turn.
template <class Functor>
struct Joined {
  struct Part {
    std::int64_t first;
    std::int64_t end;
    Functor functor;
  };

  static constexpr int cost = Functor::cost;
  const Part* parts;

  PUMICE_HD void operator()(std::int64_t item) const {
    const Part* part = parts;
    while (item >= part->end) ++part;
    // A copy, since any store of the functor's might otherwise change its members.
    const Functor functor = part->functor;
    functor(item - part->first);
  }
};

}  // namespace pumice::detail
