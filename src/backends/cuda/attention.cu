#include "backends/cuda/attention_kernel.cuh"
#include "backends/cuda/turing.cuh"
#include "backends/gpu/attention.hpp"
#include "core/elements.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cuda_target {
namespace {

struct Block {
  unsigned number;
  int item;
  __host__ __device__ void meet() const {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }
};

template <class Kernel>
constexpr int resident_blocks = 1;
template <class Kernel>
  requires requires { Kernel::resident_blocks; }
constexpr int resident_blocks<Kernel> = Kernel::resident_blocks;

template <class Kernel>
__global__ void __launch_bounds__(Kernel::items, resident_blocks<Kernel>)
    attend(const __grid_constant__ AttentionJob job) {
  __shared__ typename Kernel::Local local;
  follow_previous_kernel();
  Kernel::run(job, Block{blockIdx.x, static_cast<int>(threadIdx.x)}, local);
}

template <class Kernel>
void launch_attention(const Stream& stream, const AttentionJob& job) {
  launch_overlapping<attend<Kernel>>(stream, job.tile_count(Kernel::tile_rows), Kernel::items, job);
}

template <class T, AttentionPass Pass>
void launch_on_tensor_cores(const Stream& stream, const AttentionJob& job) {
  constexpr bool is_forward = Pass == AttentionPass::forward;
  const auto launch = [&]<int Width, int M, int Resident>() {
    launch_attention<TensorAttention<T, Width, Pass, M, Resident>>(stream, job);
  };
  if (job.head_size <= 16) return launch.template operator()<16, 2, is_forward ? 5 : 3>();
  if (job.head_size <= 24) return launch.template operator()<24, 2, is_forward ? 4 : 2>();
  if (job.head_size <= 32) return launch.template operator()<32, 2, is_forward ? 3 : 2>();
  launch.template operator()<max_head_size, 1, is_forward ? 3 : 2>();
}

template <class T>
void launch_plain(const Stream& stream, const AttentionJob& job) {
  visit_plain_attention<T>(job, [&]<class Kernel>() { launch_attention<Kernel>(stream, job); });
}

}  // namespace

void run(const Stream& stream, const AttentionJob& job) {
  if (job.dtype == DType::float32) return launch_plain<float>(stream, job);
  if constexpr (has_turing_code) {
    if (job.dtype == DType::bfloat16 && runs_turing_code(stream.device().index()))
      return launch_plain<BFloat16>(stream, job);
  }
  visit_pass(job.pass, [&]<AttentionPass Pass>() {
    if (job.dtype == DType::float16) return launch_on_tensor_cores<Float16, Pass>(stream, job);
    launch_on_tensor_cores<BFloat16, Pass>(stream, job);
  });
}

}  // namespace pumice::detail::cuda_target
