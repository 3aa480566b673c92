#include "kernels/algebra/solvers.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <memory>
#include <new>

#include "backends/cpu/linalg/blas_threads.hpp"
#include "backends/cpu/linalg/eigh3_lanes.hpp"
#include "backends/cpu/linalg/fortran.hpp"
#include "core/fail.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr double worth_a_call = 1024;
constexpr int largest_portable_solve = 8;
constexpr int largest_portable_cholesky = 12;
constexpr int largest_portable_eigh = 8;
/// No less than the columns that LAPACK's blocked routines take at a time.
constexpr double lapack_block = 64;
constexpr double most_workspace = std::numeric_limits<int>::max();

/// LAPACK adds up the size of its workspace in 32 bits.
int checked_work_size(const char* op, const MatrixBatch& a, double size) {
  if (size > most_workspace) {
    fail(ErrorKind::value, op, ": a matrix of ", a.rows, " by ", a.columns,
         " needs more workspace than LAPACK can address");
  }
  return static_cast<int>(size);
}

/// Calls `factor(matrix, work, integers)` for each matrix. It returns LAPACK's status.
template <class T, class Step, class Factor>
void factor_each(const char* op, const Step& step, int work_size, std::int64_t integer_count,
                 const Factor& factor) {
  std::atomic<bool> allocated = true;
  std::atomic<bool> converged = true;
  for_blas_batch(step.matrices.count, serial_work(step), [&](std::int64_t begin, std::int64_t end) {
    const std::unique_ptr<T[]> work(new (std::nothrow) T[work_size]);
    const std::unique_ptr<int[]> integers(new (std::nothrow) int[integer_count]);
    if (!work || !integers) allocated = false;
    for (std::int64_t i = begin; i < end && allocated; ++i) {
      if (factor(i, work.get(), integers.get()) != 0) converged = false;
    }
  });
  if (!allocated) fail(ErrorKind::out_of_memory, op, ": there is no memory for LAPACK's workspace");
  if (!converged) fail(ErrorKind::value, op, ": LAPACK did not converge");
}

/// One call of LAPACK's SVD, which returns its status. A `work_size` of -1 asks for that size.
template <class T>
int call_gesdd(const FactorSvd& step, std::int64_t matrix, T* work, int work_size, int* integers) {
  const MatrixBatch& a = step.matrices;
  const char* thin_or_all = step.left.columns == a.columns ? "S" : "A";
  int status = 0;
  fortran::routines<T>().gesdd(step.wants_vectors() ? thin_or_all : "N", &a.rows, &a.columns,
                               a.at<T>(matrix), &a.rows, step.values_of<T>(matrix),
                               step.left.at<T>(matrix), &a.rows, step.right.at<T>(matrix),
                               &a.columns, work, &work_size, integers, &status, 1);
  return status;
}

template <class T>
int svd_work_size(const FactorSvd& step) {
  const MatrixBatch& a = step.matrices;
  // LAPACK is asked only where its answer cannot overflow.
  const double vectors = step.wants_vectors() ? 4.0 * a.columns * a.columns : 0;
  checked_work_size("svd", a, vectors + 128.0 * std::max(a.columns, step.left.columns) + a.rows);
  T size = 0;
  int unused = 0;
  call_gesdd<T>(step, 0, &size, -1, &unused);
  // A float may have rounded it down.
  return static_cast<int>(std::min(static_cast<double>(size) * (1 + 1e-6) + 1, most_workspace));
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
      fortran::routines<T>().getrf(&a.rows, &a.columns, a.at<T>(i), &a.rows, step.pivots_of(i),
                                   &status);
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
      fortran::routines<T>().getrs("N", &b.rows, &b.columns, step.factors.matrices.at<T>(i),
                                   &b.rows, step.factors.pivots_of(i), b.at<T>(i), &b.rows, &status,
                                   1);
    }
  });
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const FactorSvd& step) {
  if (serial_work(step) <= worth_a_call) return false;
  const int work_size = svd_work_size<T>(step);
  factor_each<T>("svd", step, work_size, std::int64_t{8} * step.matrices.columns,
                 [&](std::int64_t i, T* work, int* integers) {
                   return call_gesdd(step, i, work, work_size, integers);
                 });
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const FactorCholesky& step) {
  const MatrixBatch& a = step.matrices;
  if (a.rows <= largest_portable_cholesky) return false;
  for_blas_batch(a.count, serial_work(step), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      int status = 0;
      fortran::routines<T>().potrf("U", &a.rows, a.at<T>(i), &a.rows, &status, 1);
      if (status != 0) *a.at<T>(i) = 0;
    }
  });
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const FactorQr& step) {
  if (serial_work(step) <= worth_a_call) return false;
  const MatrixBatch& a = step.matrices;
  const MatrixBatch& q = step.q;
  const int reflections = a.diagonal();
  const double block = std::min<double>(lapack_block, reflections);
  const int work_size = checked_work_size("qr", a, block * std::max(a.columns, q.columns));
  factor_each<T>("qr", step, work_size, 0, [&](std::int64_t i, T* work, int* /*integers*/) {
    int status = 0;
    fortran::routines<T>().geqrf(&a.rows, &a.columns, a.at<T>(i), &a.rows, step.weights_of<T>(i),
                                 work, &work_size, &status);
    std::copy(a.at<T>(i), a.at<T>(i, reflections), q.at<T>(i));
    fortran::routines<T>().orgqr(&q.rows, &q.columns, &reflections, q.at<T>(i), &q.rows,
                                 step.weights_of<T>(i), work, &work_size, &status);
    return status;
  });
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const FactorEigh& step) {
  const MatrixBatch& a = step.matrices;
  if (a.rows <= largest_portable_eigh) return false;
  const double for_vectors = step.wants_vectors() ? 2.0 * a.rows * a.rows : 0;
  const int work_size =
      checked_work_size("eigh", a, for_vectors + (a.rows + 2 * lapack_block) * lapack_block);
  const int integer_count = 3 + 5 * a.rows;
  factor_each<T>(
      "eigh", step, work_size, integer_count, [&](std::int64_t i, T* work, int* integers) {
        int status = 0;
        fortran::routines<T>().syevd(step.wants_vectors() ? "V" : "N", "L", &a.rows, a.at<T>(i),
                                     &a.rows, step.values_of<T>(i), work, &work_size, integers,
                                     &integer_count, &status, 1, 1);
        return status;
      });
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const Eigh3& step) {
  run_in_lanes<T>(step);
  return true;
}

PUMICE_INSTANTIATE_SOLVERS(float);
PUMICE_INSTANTIATE_SOLVERS(double);

}  // namespace pumice::detail::cpu_target
