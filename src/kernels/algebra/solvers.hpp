#pragma once

#include <algorithm>

#include "core/jobs/linalg.hpp"
#include "kernels/families.hpp"

namespace pumice::detail::PUMICE_TARGET {

// Each back end's solvers for large matrices, for float and double. They return false, having done
// nothing, for a batch that is better left to the portable kernels, which give each matrix one
// item.
template <class T>
bool try_solver(const Stream& stream, const FactorLu& step);
template <class T>
bool try_solver(const Stream& stream, const SolveLu& step);
template <class T>
bool try_solver(const Stream& stream, const FactorSvd& step);

// The work for one portable item, up to a constant factor.
inline double serial_work(const FactorLu& step) {
  const MatrixBatch& a = step.matrices;
  return static_cast<double>(a.rows) * a.columns * a.diagonal();
}
inline double serial_work(const SolveLu& step) {
  return static_cast<double>(step.sides.rows) * step.sides.rows;
}
inline double serial_work(const FactorSvd& step) {
  const double vectors = std::max(step.matrices.columns, step.left.columns);
  return step.matrices.rows * vectors * vectors;
}

}  // namespace pumice::detail::PUMICE_TARGET

/// Instantiates a back end's solvers, after their definitions.
#define PUMICE_INSTANTIATE_SOLVERS(T)                          \
  template bool try_solver<T>(const Stream&, const FactorLu&); \
  template bool try_solver<T>(const Stream&, const SolveLu&);  \
  template bool try_solver<T>(const Stream&, const FactorSvd&)
