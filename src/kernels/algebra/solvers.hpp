#pragma once

#include <algorithm>
#include <cmath>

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
template <class T>
bool try_solver(const Stream& stream, const FactorCholesky& step);
template <class T>
bool try_solver(const Stream& stream, const FactorQr& step);
template <class T>
bool try_solver(const Stream& stream, const FactorEigh& step);
template <class T>
bool try_solver(const Stream& stream, const Eigh3& step);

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
inline double serial_work(const FactorCholesky& step) { return std::pow(step.matrices.rows, 3); }
inline double serial_work(const FactorQr& step) {
  const MatrixBatch& a = step.matrices;
  return static_cast<double>(a.rows) * a.diagonal() * std::max(a.columns, step.q.columns);
}
inline double serial_work(const FactorEigh& step) { return std::pow(step.matrices.rows, 3); }
inline double serial_work(const Eigh3& /*step*/) { return 27; }

}  // namespace pumice::detail::PUMICE_TARGET

/// Instantiates a back end's solvers, after their definitions.
#define PUMICE_INSTANTIATE_SOLVERS(T)                                \
  template bool try_solver<T>(const Stream&, const FactorLu&);       \
  template bool try_solver<T>(const Stream&, const SolveLu&);        \
  template bool try_solver<T>(const Stream&, const FactorSvd&);      \
  template bool try_solver<T>(const Stream&, const FactorCholesky&); \
  template bool try_solver<T>(const Stream&, const FactorQr&);       \
  template bool try_solver<T>(const Stream&, const FactorEigh&);     \
  template bool try_solver<T>(const Stream&, const Eigh3&)
