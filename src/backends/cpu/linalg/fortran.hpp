#pragma once

// BLAS and LAPACK in Fortran's convention, which every OpenBLAS has. Matrices are column-major, and
// each character argument has its length at the end.

#include <cstddef>
#include <tuple>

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

template <class T>
struct Routines {
  Gemm<T>* gemm;
  Gemv<T>* gemv;
  Dot<T>* dot;
  Getrf<T>* getrf;
  Getrs<T>* getrs;
  Gesdd<T>* gesdd;
  Potrf<T>* potrf;
  Geqrf<T>* geqrf;
  Orgqr<T>* orgqr;
  Syevd<T>* syevd;
};

using Library = std::tuple<Routines<float>, Routines<double>>;

/// Loads OpenBLAS at the first call. That may throw, so it must not be in a parallel region.
const Library& library();

template <class T>
const Routines<T>& routines() {
  return std::get<Routines<T>>(library());
}

}  // namespace pumice::detail::fortran
