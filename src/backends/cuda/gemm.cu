#include <cublas_v2.h>

#include <map>
#include <mutex>

#include <pumice/tensor.hpp>

#include "backends/cuda/toolkit_versions.cuh"
#include "backends/cuda/turing.cuh"
#include "kernels/algebra/gemm.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cuda_target {
namespace {

constexpr double worth_a_call = 4096;
constexpr std::int64_t workspace_bytes = std::int64_t{32} << 20;

struct Cublas {
  ToolkitLibrary library = open_for_driver("libcublas.so.12", "libcublas.so.13");
  PUMICE_TOOLKIT_FUNCTION(create, cublasCreate_v2);
  PUMICE_TOOLKIT_FUNCTION(set_math_mode, cublasSetMathMode);
  PUMICE_TOOLKIT_FUNCTION(set_stream, cublasSetStream_v2);
  PUMICE_TOOLKIT_FUNCTION(set_workspace, cublasSetWorkspace_v2);
  PUMICE_TOOLKIT_FUNCTION(gemm, cublasGemmEx_64);
  PUMICE_TOOLKIT_FUNCTION(gemm_batch, cublasGemmStridedBatchedEx_64);
  PUMICE_TOOLKIT_FUNCTION(describe, cublasGetStatusString);

  /// Held while a handle is in use, which is only as long as it takes to enqueue the work.
  std::mutex mutex;
  std::map<int, cublasHandle_t> handles;

  void check(cublasStatus_t status, const char* action) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::out_of_memory : ErrorKind::device,
         "cuBLAS failed to ", action, ": ", describe(status));
  }

  /// The stream's device must be current.
  cublasHandle_t handle_for(const Stream& stream) {
    cublasHandle_t& handle = handles[stream.device().index()];
    if (handle == nullptr) {
      cublasHandle_t created = nullptr;
      check(create(&created), "start");
      check(set_math_mode(created, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "start");
      handle = created;
    }
    check(set_stream(handle, cuda_stream(stream)), "select a stream");
    return handle;
  }
};

cudaDataType element_type(DType dtype) {
  if (dtype == DType::float16) return CUDA_R_16F;
  if (dtype == DType::bfloat16) return CUDA_R_16BF;
  if (dtype == DType::float32) return CUDA_R_32F;
  if (dtype == DType::float64) return CUDA_R_64F;
  refuse_dtype(dtype);
}

cublasOperation_t operation(const BlasLayout& layout) {
  return layout.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/// cuBLAS is column-major, so it is given the transposed product.
template <class Sum>
void multiply(const Stream& stream, const MatmulJob& job, cublasComputeType_t arithmetic) {
  static Cublas& cublas = *new Cublas;
  const CudaDeviceScope scope(stream);
  // With its own workspace, a call gives the same bits whatever runs on other streams.
  const Tensor workspace = empty({workspace_bytes}, DType::uint8, stream.device());
  const std::lock_guard<std::mutex> lock(cublas.mutex);
  cublasHandle_t handle = cublas.handle_for(stream);
  cublas.check(cublas.set_workspace(handle, workspace.data(), workspace_bytes), "set a workspace");

  const BlasLayout a = blas_layout(job.a, job.depth);
  const BlasLayout b = blas_layout(job.b, job.columns);
  const cudaDataType type = element_type(job.dtype);
  const auto alpha = static_cast<Sum>(job.alpha.real());
  const auto beta = static_cast<Sum>(job.beta.real());
  const cublasStatus_t status =
      job.batch == 1
          ? cublas.gemm(handle, operation(b), operation(a), job.columns, job.rows, job.depth,
                        &alpha, job.b.data, type, b.leading, job.a.data, type, a.leading, &beta,
                        job.out.data, type, job.out.row_stride, arithmetic, CUBLAS_GEMM_DEFAULT)
          : cublas.gemm_batch(handle, operation(b), operation(a), job.columns, job.rows, job.depth,
                              &alpha, job.b.data, type, b.leading, job.b.batch_stride, job.a.data,
                              type, a.leading, job.a.batch_stride, &beta, job.out.data, type,
                              job.out.row_stride, job.out.batch_stride, job.batch, arithmetic,
                              CUBLAS_GEMM_DEFAULT);
  cublas.check(status, "multiply matrices");
}

}  // namespace

bool try_gemm(const Stream& stream, const MatmulJob& job) {
  const bool runs_backwards =
      std::min({job.a.batch_stride, job.b.batch_stride, job.out.batch_stride}) < 0;
  // Transforming points, for which cuBLAS has no tile that is narrow enough.
  const bool is_narrow = job.depth <= 4 && job.columns <= 4;
  if (multiplications_per_matrix(job) <= worth_a_call || is_narrow || runs_backwards ||
      !fits_blas(job)) {
    return false;
  }
  // cuBLAS promises bfloat16 only from Ampere on.
  if (job.dtype == DType::bfloat16 && runs_turing_code(stream.device().index())) return false;
  if (job.dtype == DType::float64) {
    multiply<double>(stream, job, CUBLAS_COMPUTE_64F);
  } else {
    const bool tf32 = job.allow_tf32 && job.dtype == DType::float32;
    multiply<float>(stream, job, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
  }
  return true;
}

}  // namespace pumice::detail::cuda_target
