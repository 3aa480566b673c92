// All of libpumice_blas.so. It links OpenBLAS in libpumice's place, so that a program which only
// runs models never loads it.

#include <pumice/export.hpp>

#include "backends/cpu/linalg/fortran.hpp"

namespace pumice::detail::fortran {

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

PUMICE_API const Library* pumice_blas_v1() {
  static constexpr Library linked{
      {sgemm_, sgemv_, sdot_, sgetrf_, sgetrs_, sgesdd_, spotrf_, sgeqrf_, sorgqr_, ssyevd_},
      {dgemm_, dgemv_, ddot_, dgetrf_, dgetrs_, dgesdd_, dpotrf_, dgeqrf_, dorgqr_, dsyevd_}};
  return &linked;
}
}

}  // namespace pumice::detail::fortran
