// A block samples a whole cloud, so that a step costs a few barriers and no launch.

#include "kernels/launch.hpp"
#include "kernels/points/furthest.hpp"

namespace pumice::detail::cuda_target {
namespace {

struct Block {
  static constexpr int size = 512;

  __device__ int rank() const { return static_cast<int>(threadIdx.x); }
  __device__ void meet() const { __syncthreads(); }
  __device__ int claim(int& counter) const { return atomicAdd(&counter, 1); }
};

template <class Real>
__global__ void __launch_bounds__(Block::size, 1)
    sample_in_blocks(const __grid_constant__ SampleFurthest<Real> job) {
  __shared__ SamplerMemory<Real> memory;
  follow_previous_kernel();
  FurthestSampler<Real, Block>({}, job, blockIdx.x, memory).run();
}

}  // namespace

template <class Real>
void sample_clouds(const Stream& stream, std::int64_t clouds, const SampleFurthest<Real>& job) {
  launch_overlapping<sample_in_blocks<Real>>(stream, clouds, Block::size, job);
}

template void sample_clouds(const Stream&, std::int64_t, const SampleFurthest<float>&);
template void sample_clouds(const Stream&, std::int64_t, const SampleFurthest<double>&);

}  // namespace pumice::detail::cuda_target
