#pragma once

// BLAS and LAPACK by their Fortran names, which every OpenBLAS has. Matrices are column-major, and
// each character argument has its length at the end.

#include <cstddef>
#include <type_traits>

namespace pumice::detail::fortran {

using Int = const int*;
using Letter = const char*;
using Length = std::size_t;

template <class T>
using Gemm = void(Letter transpose_a, Letter transpose_b, Int m, Int n, Int k, const T* alpha,
                  const T* a, Int lda, const T* b, Int ldb, const T* beta, T* c, Int ldc, Length,
                  Length);
template <class T>
using Gemv = void(Letter transpose, Int m, Int n, const T* alpha, const T* a, Int lda, const T* x,
                  Int incx, const T* beta, T* y, Int incy, Length);
template <class T>
using Dot = T(Int n, const T* x, Int incx, const T* y, Int incy);
template <class T>
using Getrf = void(Int m, Int n, T* a, Int lda, int* pivots, int* info);
template <class T>
using Getrs = void(Letter transpose, Int n, Int nrhs, const T* a, Int lda, Int pivots, T* b,
                   Int ldb, int* info, Length);
template <class T>
using Gesdd = void(Letter vectors, Int m, Int n, T* a, Int lda, T* s, T* u, Int ldu, T* vt,
                   Int ldvt, T* work, Int lwork, int* iwork, int* info, Length);
template <class T>
using Potrf = void(Letter triangle, Int n, T* a, Int lda, int* info, Length);
template <class T>
using Geqrf = void(Int m, Int n, T* a, Int lda, T* tau, T* work, Int lwork, int* info);
template <class T>
using Orgqr = void(Int m, Int n, Int k, T* a, Int lda, const T* tau, T* work, Int lwork, int* info);
template <class T>
using Syevd = void(Letter vectors, Letter triangle, Int n, T* a, Int lda, T* w, T* work, Int lwork,
                   int* iwork, Int liwork, int* info, Length, Length);

extern "C" {
Gemm<float> sgemm_;
Gemm<double> dgemm_;
Gemv<float> sgemv_;
Gemv<double> dgemv_;
Dot<float> sdot_;
Dot<double> ddot_;
Getrf<float> sgetrf_;
Getrf<double> dgetrf_;
Getrs<float> sgetrs_;
Getrs<double> dgetrs_;
Gesdd<float> sgesdd_;
Gesdd<double> dgesdd_;
Potrf<float> spotrf_;
Potrf<double> dpotrf_;
Geqrf<float> sgeqrf_;
Geqrf<double> dgeqrf_;
Orgqr<float> sorgqr_;
Orgqr<double> dorgqr_;
Syevd<float> ssyevd_;
Syevd<double> dsyevd_;
}

/// The one of two routines that takes `T`.
template <class T, class Single, class Double>
auto* routine(Single* single, Double* twice) {
  if constexpr (std::is_same_v<T, float>) {
    return single;
  } else {
    return twice;
  }
}

}  // namespace pumice::detail::fortran
