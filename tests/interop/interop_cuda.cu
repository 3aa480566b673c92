#include <pumice/cuda.hpp>

#include "checks.hpp"

namespace pumice::testing {
namespace {

__global__ void count_from_one(float* values) {
  values[threadIdx.x] = static_cast<float>(threadIdx.x + 1);
}

void succeed(cudaError_t status) { detail::check_cuda(status, "run a test"); }

/// The first run, with an open gate, loads the kernels and fills the pool.
void run_between_kernels(cudaStream_t own, const Stream& stream, bool is_gated) {
  const Work work(stream.device());
  Gate gate{!is_gated};
  succeed(cudaLaunchHostFunc(own, [](void* held) { static_cast<Gate*>(held)->pass(); }, &gate));
  count_from_one<<<1, 4, 0, own>>>(work.features.data<float>());
  cudaEvent_t event = nullptr;
  succeed(cudaEventCreate(&event));
  succeed(cudaEventRecord(event, own));
  const Event written = from_cuda(event);
  succeed(cudaEventDestroy(event));

  const Event done = work.start(stream, written);
  succeed(cudaStreamWaitEvent(own, to_cuda(done)));
  const bool has_waited = gate.has_passed || cudaEventQuery(to_cuda(done)) == cudaSuccess;
  gate.is_open = true;
  std::vector<float> values(16);
  succeed(cudaMemcpyAsync(values.data(), work.results.data(), values.size() * sizeof(float),
                          cudaMemcpyDeviceToHost, own));
  succeed(cudaStreamSynchronize(own));
  require(!is_gated || !has_waited, "no call waits");
  Work::check(values);
}

void check(Device device) {
  succeed(cudaSetDevice(device.index()));
  cudaStream_t own = nullptr;
  succeed(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
  const Stream stream(device);
  for (const bool is_gated : {false, true}) run_between_kernels(own, stream, is_gated);
  succeed(cudaEventQuery(to_cuda(Event())));
  succeed(cudaStreamDestroy(own));
}

}  // namespace
}  // namespace pumice::testing

int main(int argc, char** argv) {
  return pumice::testing::report(argc, argv, pumice::testing::check);
}
