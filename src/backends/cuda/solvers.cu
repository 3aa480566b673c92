#include <cusolverDn.h>

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <vector>

#include <pumice/tensor.hpp>

#include "backends/cuda/toolkit_versions.cuh"
#include "kernels/algebra/cholesky.hpp"
#include "kernels/algebra/jacobi_eigh.hpp"
#include "kernels/algebra/qr.hpp"
#include "kernels/algebra/solvers.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cuda_target {
namespace {

/// cuSOLVER takes a batch's matrices one after another, and the portable kernels all at once.
template <class Step>
bool suits_cusolver(const Step& step, const MatrixBatch& matrices, int team_size = 1) {
  constexpr double work_of_a_call = 2048;
  // A longer serial sum would lose too much precision.
  constexpr int most_portable_rows = 4096;
  return serial_work(step) > work_of_a_call * team_size * static_cast<double>(matrices.count) ||
         matrices.rows > most_portable_rows * team_size;
}

/// A team, for matrices too large for one item and too many or too small for cuSOLVER.
struct Warp {
  static constexpr int size = 32;

  __device__ int rank() const { return static_cast<int>(threadIdx.x % size); }
  __device__ void meet() const { __syncwarp(); }
  template <class T>
  __device__ T sum(T value) const {
    for (int step = size / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0U, value, step);
    return value;
  }
  template <class T>
  __device__ T max(T value) const {
    for (int step = size / 2; step > 0; step /= 2) {
      value = greater(value, __shfl_xor_sync(~0U, value, step));
    }
    return value;
  }
};

template <class T, class Step>
struct FactorInWarp {
  Step step;
  __device__ void operator()(std::int64_t i) const {
    factor_matrix<T>(Warp{}, step, i / Warp::size);
  }
};

/// Gives each matrix a warp, unless one item serves it better. Returns whether it did.
template <class T, class Step>
bool try_warps(const Stream& stream, const Step& step) {
  constexpr double most_work_for_an_item = 512;
  if (serial_work(step) <= most_work_for_an_item) return false;
  launch(stream, step.matrices.count * Warp::size, FactorInWarp<T, Step>{step});
  return true;
}

template <class T>
struct TypedRoutines;

template <>
struct TypedRoutines<float> {
  const ToolkitLibrary& library;
  PUMICE_TOOLKIT_FUNCTION(getrf_size, cusolverDnSgetrf_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(getrf, cusolverDnSgetrf);
  PUMICE_TOOLKIT_FUNCTION(getrs, cusolverDnSgetrs);
  PUMICE_TOOLKIT_FUNCTION(potrf_size, cusolverDnSpotrf_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(potrf, cusolverDnSpotrf);
  PUMICE_TOOLKIT_FUNCTION(geqrf_size, cusolverDnSgeqrf_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(geqrf, cusolverDnSgeqrf);
  PUMICE_TOOLKIT_FUNCTION(orgqr_size, cusolverDnSorgqr_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(orgqr, cusolverDnSorgqr);
  PUMICE_TOOLKIT_FUNCTION(syevd_size, cusolverDnSsyevd_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(syevd, cusolverDnSsyevd);
};

template <>
struct TypedRoutines<double> {
  const ToolkitLibrary& library;
  PUMICE_TOOLKIT_FUNCTION(getrf_size, cusolverDnDgetrf_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(getrf, cusolverDnDgetrf);
  PUMICE_TOOLKIT_FUNCTION(getrs, cusolverDnDgetrs);
  PUMICE_TOOLKIT_FUNCTION(potrf_size, cusolverDnDpotrf_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(potrf, cusolverDnDpotrf);
  PUMICE_TOOLKIT_FUNCTION(geqrf_size, cusolverDnDgeqrf_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(geqrf, cusolverDnDgeqrf);
  PUMICE_TOOLKIT_FUNCTION(orgqr_size, cusolverDnDorgqr_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(orgqr, cusolverDnDorgqr);
  PUMICE_TOOLKIT_FUNCTION(syevd_size, cusolverDnDsyevd_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(syevd, cusolverDnDsyevd);
};

struct Cusolver {
  ToolkitLibrary library = open_for_driver("libcusolver.so.11", "libcusolver.so.12");
  PUMICE_TOOLKIT_FUNCTION(create, cusolverDnCreate);
  PUMICE_TOOLKIT_FUNCTION(create_parameters, cusolverDnCreateParams);
  PUMICE_TOOLKIT_FUNCTION(set_stream, cusolverDnSetStream);
  PUMICE_TOOLKIT_FUNCTION(gesvd_size, cusolverDnXgesvd_bufferSize);
  PUMICE_TOOLKIT_FUNCTION(gesvd, cusolverDnXgesvd);

  struct PerDevice {
    cusolverDnHandle_t handle = nullptr;
    cusolverDnParams_t parameters = nullptr;
    Event last_use;
  };
  std::mutex mutex;
  std::map<int, PerDevice> devices;
};

Cusolver& cusolver() {
  static Cusolver& loaded = *new Cusolver;
  return loaded;
}

template <class T>
const TypedRoutines<T>& routines() {
  static const TypedRoutines<T> found{cusolver().library};
  return found;
}

void check(cusolverStatus_t status, const char* action) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  fail(status == CUSOLVER_STATUS_ALLOC_FAILED ? ErrorKind::out_of_memory : ErrorKind::device,
       "cuSOLVER failed to ", action, ", with status ", static_cast<int>(status));
}

/// Calls `body(handle, parameters)`. A handle has scratch memory of its own, so its uses on
/// different streams take turns.
template <class Body>
void with_handle(const Stream& stream, const Body& body) {
  Cusolver& library = cusolver();
  const CudaDeviceScope scope(stream);
  const std::lock_guard<std::mutex> lock(library.mutex);
  Cusolver::PerDevice& state = library.devices[stream.device().index()];
  if (state.parameters == nullptr) {
    cusolverDnParams_t parameters = nullptr;
    check(library.create(&state.handle), "start");
    check(library.create_parameters(&parameters), "start");
    state.parameters = parameters;
  }
  stream.wait(state.last_use);
  check(library.set_stream(state.handle, cuda_stream(stream)), "select a stream");
  body(state.handle, state.parameters);
  state.last_use = stream.record();
}

Tensor scratch(const Stream& stream, std::size_t bytes) {
  return empty({static_cast<std::int64_t>(bytes) + 1}, DType::uint8, stream.device());
}

// cuSOLVER turns a NaN pivot into a number. So the matrices with a NaN are noted before it factors
// them, and filled with NaN afterwards. An item is an element.
template <class T>
struct NoteNan {
  const T* elements;
  std::int64_t matrix_size;
  bool* has_nan;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (elements[i] != elements[i]) has_nan[i / matrix_size] = true;
  }
};

template <class T>
struct RestoreNan {
  T* elements;
  std::int64_t matrix_size;
  const bool* has_nan;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (has_nan[i / matrix_size]) elements[i] = std::numeric_limits<T>::quiet_NaN();
  }
};

/// Clears what cuSOLVER left below each diagonal, and the whole of a matrix that it could not
/// factor. An item is an element.
template <class T>
struct TidyCholesky {
  T* elements;
  std::int64_t size;
  const int* statuses;
  const bool* has_nan;

  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int64_t matrix = i / size / size;
    if (i % size > i / size % size || statuses[matrix] != 0 || has_nan[matrix]) elements[i] = 0;
  }
};

/// Waits for the stream.
void check_converged(const char* op, const Tensor& statuses) {
  for (const int status : statuses.to_vector<int>()) {
    if (status != 0) fail(ErrorKind::value, op, ": cuSOLVER did not converge");
  }
}

}  // namespace

template <class T>
bool try_solver(const Stream& stream, const FactorLu& step) {
  const MatrixBatch& a = step.matrices;
  if (!suits_cusolver(step, a)) return false;
  const std::int64_t matrix_size = std::int64_t{a.rows} * a.columns;
  const Tensor has_nan = zeros({a.count}, DType::bool_, stream.device());
  launch(stream, a.count * matrix_size, NoteNan<T>{a.at<T>(0), matrix_size, has_nan.data<bool>()});
  with_handle(stream, [&](cusolverDnHandle_t handle, cusolverDnParams_t /*parameters*/) {
    int size = 0;
    check(routines<T>().getrf_size(handle, a.rows, a.columns, a.at<T>(0), a.rows, &size),
          "size an LU factorisation");
    const Tensor work = scratch(stream, static_cast<std::size_t>(size) * sizeof(T));
    // The status reports only a zero on the diagonal, which the caller looks for.
    const Tensor status = empty({1}, DType::int32, stream.device());
    for (std::int64_t i = 0; i < a.count; ++i) {
      check(
          routines<T>().getrf(handle, a.rows, a.columns, a.at<T>(i), a.rows,
                              static_cast<T*>(work.data()), step.pivots_of(i), status.data<int>()),
          "factor a matrix");
    }
  });
  launch(stream, a.count * matrix_size,
         RestoreNan<T>{a.at<T>(0), matrix_size, has_nan.data<bool>()});
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const SolveLu& step) {
  const MatrixBatch& b = step.sides;
  if (!suits_cusolver(step, b)) return false;
  with_handle(stream, [&](cusolverDnHandle_t handle, cusolverDnParams_t /*parameters*/) {
    const Tensor status = empty({1}, DType::int32, stream.device());
    for (std::int64_t i = 0; i < b.count; ++i) {
      check(routines<T>().getrs(handle, CUBLAS_OP_N, b.rows, b.columns,
                                step.factors.matrices.at<T>(i), b.rows, step.factors.pivots_of(i),
                                b.at<T>(i), b.rows, status.data<int>()),
            "solve a system");
    }
  });
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const FactorSvd& step) {
  const MatrixBatch& a = step.matrices;
  if (!suits_cusolver(step, a)) return false;
  const cudaDataType type = std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_64F;
  const signed char thin_or_all = step.left.columns == a.columns ? 'S' : 'A';
  const signed char vectors = step.wants_vectors() ? thin_or_all : 'N';
  const Tensor statuses = zeros({a.count}, DType::int32, stream.device());
  with_handle(stream, [&](cusolverDnHandle_t handle, cusolverDnParams_t parameters) {
    std::size_t device_bytes = 0;
    std::size_t host_bytes = 0;
    check(cusolver().gesvd_size(handle, parameters, vectors, vectors, a.rows, a.columns, type,
                                a.data, a.rows, type, step.values, type, step.left.data, a.rows,
                                type, step.right.data, a.columns, type, &device_bytes, &host_bytes),
          "size an SVD");
    const Tensor work = scratch(stream, device_bytes);
    std::vector<char> host_work(host_bytes);
    for (std::int64_t i = 0; i < a.count; ++i) {
      check(
          cusolver().gesvd(handle, parameters, vectors, vectors, a.rows, a.columns, type,
                           a.at<T>(i), a.rows, type, step.values_of<T>(i), type, step.left.at<T>(i),
                           a.rows, type, step.right.at<T>(i), a.columns, type, work.data(),
                           device_bytes, host_work.data(), host_bytes, statuses.data<int>() + i),
          "compute an SVD");
      // The host's workspace must stay as it is until the work is done.
      stream.synchronize();
    }
  });
  check_converged("svd", statuses);
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const FactorCholesky& step) {
  const MatrixBatch& a = step.matrices;
  if (!suits_cusolver(step, a, Warp::size)) return try_warps<T>(stream, step);
  const std::int64_t matrix_size = std::int64_t{a.rows} * a.rows;
  const Tensor has_nan = zeros({a.count}, DType::bool_, stream.device());
  const Tensor statuses = zeros({a.count}, DType::int32, stream.device());
  launch(stream, a.count * matrix_size, NoteNan<T>{a.at<T>(0), matrix_size, has_nan.data<bool>()});
  with_handle(stream, [&](cusolverDnHandle_t handle, cusolverDnParams_t /*parameters*/) {
    int size = 0;
    check(
        routines<T>().potrf_size(handle, CUBLAS_FILL_MODE_UPPER, a.rows, a.at<T>(0), a.rows, &size),
        "size a Cholesky factorisation");
    const Tensor work = scratch(stream, static_cast<std::size_t>(size) * sizeof(T));
    for (std::int64_t i = 0; i < a.count; ++i) {
      check(routines<T>().potrf(handle, CUBLAS_FILL_MODE_UPPER, a.rows, a.at<T>(i), a.rows,
                                static_cast<T*>(work.data()), size, statuses.data<int>() + i),
            "factor a matrix");
    }
  });
  launch(stream, a.count * matrix_size,
         TidyCholesky<T>{a.at<T>(0), a.rows, statuses.data<int>(), has_nan.data<bool>()});
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const FactorQr& step) {
  const MatrixBatch& a = step.matrices;
  const MatrixBatch& q = step.q;
  if (!suits_cusolver(step, a, Warp::size)) return try_warps<T>(stream, step);
  with_handle(stream, [&](cusolverDnHandle_t handle, cusolverDnParams_t /*parameters*/) {
    int factor_size = 0;
    int expand_size = 0;
    check(routines<T>().geqrf_size(handle, a.rows, a.columns, a.at<T>(0), a.rows, &factor_size),
          "size a QR factorisation");
    check(routines<T>().orgqr_size(handle, q.rows, q.columns, a.diagonal(), q.at<T>(0), q.rows,
                                   step.weights_of<T>(0), &expand_size),
          "size a QR factorisation");
    const int size = std::max(factor_size, expand_size);
    const Tensor work = scratch(stream, static_cast<std::size_t>(size) * sizeof(T));
    // The status reports only a wrong argument, as the calls themselves do.
    const Tensor status = empty({1}, DType::int32, stream.device());
    const std::size_t reflection_bytes = sizeof(T) * a.rows * a.diagonal();
    for (std::int64_t i = 0; i < a.count; ++i) {
      check(
          routines<T>().geqrf(handle, a.rows, a.columns, a.at<T>(i), a.rows, step.weights_of<T>(i),
                              static_cast<T*>(work.data()), size, status.data<int>()),
          "factor a matrix");
      check_cuda(cudaMemcpyAsync(q.at<T>(i), a.at<T>(i), reflection_bytes, cudaMemcpyDeviceToDevice,
                                 cuda_stream(stream)),
                 "copy a matrix");
      check(routines<T>().orgqr(handle, q.rows, q.columns, a.diagonal(), q.at<T>(i), q.rows,
                                step.weights_of<T>(i), static_cast<T*>(work.data()), size,
                                status.data<int>()),
            "multiply reflections");
    }
  });
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const FactorEigh& step) {
  const MatrixBatch& a = step.matrices;
  // Beyond this, the rounding errors of so many rotations add up.
  constexpr int largest_jacobi_eigh = 128;
  if (a.rows <= largest_jacobi_eigh && !suits_cusolver(step, a, Warp::size)) {
    return try_warps<T>(stream, step);
  }
  const cusolverEigMode_t mode =
      step.wants_vectors() ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  const Tensor statuses = zeros({a.count}, DType::int32, stream.device());
  with_handle(stream, [&](cusolverDnHandle_t handle, cusolverDnParams_t /*parameters*/) {
    int size = 0;
    check(routines<T>().syevd_size(handle, mode, CUBLAS_FILL_MODE_LOWER, a.rows, a.at<T>(0), a.rows,
                                   step.values_of<T>(0), &size),
          "size an eigenproblem");
    const Tensor work = scratch(stream, static_cast<std::size_t>(size) * sizeof(T));
    for (std::int64_t i = 0; i < a.count; ++i) {
      check(routines<T>().syevd(handle, mode, CUBLAS_FILL_MODE_LOWER, a.rows, a.at<T>(i), a.rows,
                                step.values_of<T>(i), static_cast<T*>(work.data()), size,
                                statuses.data<int>() + i),
            "solve an eigenproblem");
    }
  });
  check_converged("eigh", statuses);
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const Eigh3& /*step*/) {
  return false;
}

PUMICE_INSTANTIATE_SOLVERS(float);
PUMICE_INSTANTIATE_SOLVERS(double);

}  // namespace pumice::detail::cuda_target
