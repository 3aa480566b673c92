#include "kernels/algebra/gemm.hpp"

#include <omp.h>

#include <algorithm>
#include <numeric>

#include <pumice/interrupt.hpp>
#include <pumice/tensor.hpp>

#include "backends/cpu/linalg/blas_threads.hpp"
#include "backends/cpu/linalg/fortran.hpp"
#include "backends/cpu/linalg/small_products.hpp"
#include "core/integer_math.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr double worth_a_call = 512;
/// About half a second of one core.
constexpr double multiplications_per_band = 2e10;

const char* transpose_letter(bool transposed) { return transposed ? "T" : "N"; }

/// OpenBLAS gives a float32 dot product one thread, so this shares out blocks of it.
template <class T>
void multiply_vectors(const MatmulJob& job, std::int64_t matrix, T alpha, T beta) {
  constexpr std::int64_t most_blocks = 256;
  const std::int64_t block = std::max<std::int64_t>(ceil_div(job.depth, most_blocks), 8192);
  const std::int64_t blocks = ceil_div(job.depth, block);
  const auto a_step = static_cast<int>(job.a.column_stride);
  const auto b_step = static_cast<int>(job.b.row_stride);
  constexpr std::int64_t blocks_per_thread = 32 / sizeof(T);
  T sums[most_blocks];
  for_each_range(blocks, blocks_per_thread, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const auto count = static_cast<int>(std::min(block, job.depth - i * block));
      sums[i] = fortran::routines<T>().dot(&count, job.a.at<T>(matrix, 0, i * block), &a_step,
                                           job.b.at<T>(matrix, i * block), &b_step);
    }
  });
  const T product = alpha * static_cast<T>(std::accumulate(sums, sums + blocks, 0.0));
  T& out = *job.out.at<T>(matrix);
  out = beta == 0 ? product : product + beta * out;
}

/// `out = alpha * a @ b + beta * out` for one matrix of a job with one column.
template <class T>
void multiply_vector(const MatmulJob& job, std::int64_t matrix, T alpha, T beta) {
  const BlasLayout a = blas_layout(job.a, job.depth);
  const auto m = static_cast<int>(a.transposed ? job.rows : job.depth);
  const auto n = static_cast<int>(a.transposed ? job.depth : job.rows);
  const auto leading = static_cast<int>(a.leading);
  const auto b_step = static_cast<int>(job.b.row_stride);
  const auto out_step = static_cast<int>(job.out.row_stride);
  fortran::routines<T>().gemv(transpose_letter(!a.transposed), &m, &n, &alpha, job.a.at<T>(matrix),
                              &leading, job.b.at<T>(matrix), &b_step, &beta, job.out.at<T>(matrix),
                              &out_step, 1);
}

/// BLAS is column-major, so it is given the transposed product.
template <class T>
void multiply_matrix(const MatmulJob& job, std::int64_t matrix, T alpha, T beta) {
  const BlasLayout a = blas_layout(job.a, job.depth);
  const BlasLayout b = blas_layout(job.b, job.columns);
  const auto columns = static_cast<int>(job.columns);
  const auto depth = static_cast<int>(job.depth);
  const auto a_leading = static_cast<int>(a.leading);
  const auto b_leading = static_cast<int>(b.leading);
  const auto out_leading = static_cast<int>(job.out.row_stride);
  // BLAS cannot be interrupted, so a vast product goes to it in bands of rows.
  const auto band =
      static_cast<int>(std::clamp(multiplications_per_band / columns / depth, 256.0, 0x1p30));
  for (std::int64_t first = 0; first < job.rows; first += band) {
    if (multiplications_per_matrix(job) > multiplications_per_band / 1000 && omp_get_level() == 0)
      check_interrupt();
    const auto rows = static_cast<int>(std::min<std::int64_t>(band, job.rows - first));
    fortran::routines<T>().gemm(transpose_letter(b.transposed), transpose_letter(a.transposed),
                                &columns, &rows, &depth, &alpha, job.b.at<T>(matrix), &b_leading,
                                job.a.at<T>(matrix, first), &a_leading, &beta,
                                job.out.at<T>(matrix, first), &out_leading, 1, 1);
  }
}

template <class T>
void multiply(MatmulJob job) {
  if (job.rows == 1 && job.columns > 1) {
    std::swap(job.rows, job.columns);
    std::swap(job.a, job.b);
    for (Matrices* operand : {&job.a, &job.b, &job.out}) *operand = operand->transposed();
  }
  const auto multiply_one = job.columns > 1 ? multiply_matrix<T>
                            : job.rows > 1  ? multiply_vector<T>
                                            : multiply_vectors<T>;
  const auto alpha = static_cast<T>(job.alpha.real());
  const auto beta = static_cast<T>(job.beta.real());
  for_blas_batch(job.batch, multiplications_per_matrix(job),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = begin; i < end; ++i) multiply_one(job, i, alpha, beta);
                 });
}

Tensor view_of(const MatmulJob& job, const Matrices& matrices, std::int64_t rows,
               std::int64_t columns) {
  return Tensor::wrap(matrices.data, {matrices.batch_stride == 0 ? 1 : job.batch, rows, columns},
                      {matrices.batch_stride, matrices.row_stride, matrices.column_stride},
                      job.dtype);
}

Matrices matrices_of(const Tensor& dense) {
  return {dense.data(), dense.shape(0) == 1 ? 0 : dense.strides()[0], dense.strides()[1], 1};
}

/// BLAS has no 16-bit floats.
void multiply_widened(MatmulJob job) {
  const Tensor out = view_of(job, job.out, job.rows, job.columns);
  const Tensor a = view_of(job, job.a, job.rows, job.depth).astype(DType::float32);
  const Tensor b = view_of(job, job.b, job.depth, job.columns).astype(DType::float32);
  const Tensor sums = job.beta.real() == 0 ? empty(out.shape()) : out.astype(DType::float32);
  job.a = matrices_of(a);
  job.b = matrices_of(b);
  job.out = matrices_of(sums);
  multiply<float>(job);
  out.assign(sums);
}

}  // namespace

bool try_gemm(const Stream& /*stream*/, const MatmulJob& job) {
  if (try_small_product(job)) return true;
  if (multiplications_per_matrix(job) <= worth_a_call || !fits_blas(job)) return false;
  if (job.dtype == DType::float64) {
    multiply<double>(job);
  } else if (job.dtype == DType::float32) {
    multiply<float>(job);
  } else {
    multiply_widened(job);
  }
  return true;
}

}  // namespace pumice::detail::cpu_target
