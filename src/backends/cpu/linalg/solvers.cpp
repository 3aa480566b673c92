#include "kernels/algebra/solvers.hpp"

#include <atomic>
#include <limits>
#include <memory>
#include <new>

#include "backends/cpu/linalg/blas_threads.hpp"
#include "backends/cpu/linalg/fortran.hpp"
#include "core/fail.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr double worth_a_call = 1024;
constexpr int largest_portable_solve = 8;

/// One call of LAPACK's SVD, which returns its status. A `work_size` of -1 asks for that size.
template <class T>
int call_gesdd(const FactorSvd& step, std::int64_t matrix, T* work, int work_size, int* integers) {
  const MatrixBatch& a = step.matrices;
  const char* thin_or_all = step.left.columns == a.columns ? "S" : "A";
  int status = 0;
  fortran::routine<T>(fortran::sgesdd_, fortran::dgesdd_)(
      step.wants_vectors() ? thin_or_all : "N", &a.rows, &a.columns, a.at<T>(matrix), &a.rows,
      step.values_of<T>(matrix), step.left.at<T>(matrix), &a.rows, step.right.at<T>(matrix),
      &a.columns, work, &work_size, integers, &status, 1);
  return status;
}

template <class T>
int svd_work_size(const FactorSvd& step) {
  constexpr double most = std::numeric_limits<int>::max();
  const MatrixBatch& a = step.matrices;
  // LAPACK adds up the size in 32 bits, so it is asked only where that cannot overflow.
  const double vectors = step.wants_vectors() ? 4.0 * a.columns * a.columns : 0;
  if (vectors + 128.0 * std::max(a.columns, step.left.columns) + a.rows > most) {
    fail(ErrorKind::value, "svd: a matrix of ", a.rows, " by ", a.columns,
         " needs more workspace than LAPACK can address");
  }
  T size = 0;
  int unused = 0;
  call_gesdd<T>(step, 0, &size, -1, &unused);
  // A float may have rounded it down.
  return static_cast<int>(std::min(static_cast<double>(size) * (1 + 1e-6) + 1, most));
}

}  // namespace

template <class T>
bool try_solver(const Stream& /*stream*/, const FactorLu& step) {
  if (serial_work(step) <= worth_a_call) return false;
  const MatrixBatch& a = step.matrices;
  for_blas_batch(a.count, serial_work(step), [&](std::int64_t begin, std::int64_t end) {
    // The status reports only a zero on the diagonal, which the caller looks for.
    int status = 0;
    for (std::int64_t i = begin; i < end; ++i) {
      fortran::routine<T>(fortran::sgetrf_, fortran::dgetrf_)(&a.rows, &a.columns, a.at<T>(i),
                                                              &a.rows, step.pivots_of(i), &status);
    }
  });
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const SolveLu& step) {
  const MatrixBatch& b = step.sides;
  if (b.rows <= largest_portable_solve) return false;
  for_blas_batch(b.count, serial_work(step) * b.columns, [&](std::int64_t begin, std::int64_t end) {
    int status = 0;
    for (std::int64_t i = begin; i < end; ++i) {
      fortran::routine<T>(fortran::sgetrs_, fortran::dgetrs_)(
          "N", &b.rows, &b.columns, step.factors.matrices.at<T>(i), &b.rows,
          step.factors.pivots_of(i), b.at<T>(i), &b.rows, &status, 1);
    }
  });
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const FactorSvd& step) {
  if (serial_work(step) <= worth_a_call) return false;
  const int work_size = svd_work_size<T>(step);
  const std::int64_t integer_count = std::int64_t{8} * step.matrices.columns;
  std::atomic<bool> allocated = true;
  std::atomic<bool> converged = true;
  for_blas_batch(step.matrices.count, serial_work(step), [&](std::int64_t begin, std::int64_t end) {
    const std::unique_ptr<T[]> work(new (std::nothrow) T[work_size]);
    const std::unique_ptr<int[]> integers(new (std::nothrow) int[integer_count]);
    if (!work || !integers) allocated = false;
    for (std::int64_t i = begin; i < end && allocated; ++i) {
      if (call_gesdd(step, i, work.get(), work_size, integers.get()) != 0) converged = false;
    }
  });
  if (!allocated) fail(ErrorKind::out_of_memory, "svd: there is no memory for LAPACK's workspace");
  if (!converged) fail(ErrorKind::value, "svd: LAPACK did not converge");
  return true;
}

PUMICE_INSTANTIATE_SOLVERS(float);
PUMICE_INSTANTIATE_SOLVERS(double);

}  // namespace pumice::detail::cpu_target
