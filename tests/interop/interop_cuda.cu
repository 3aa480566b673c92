#include <cmath>

#include <pumice/cuda.hpp>
#include <pumice/live.hpp>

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

std::size_t free_memory() {
  std::size_t bytes = 0;
  std::size_t total = 0;
  succeed(cudaMemGetInfo(&bytes, &total));
  return bytes;
}

/// The caller's copies come before and after each frame on its stream, with no wait between.
void run_live_frames(Device device, cudaStream_t own) {
  constexpr int most = 50'000;
  std::vector<float> points(3 * most);
  for (int i = 0; i < 3 * most; ++i)
    points[i] = std::sin(0.37F * i * (1 + i % 3)) * (i % 3 < 2 ? 90 : 4);
  const Model model = Model::load("aerial");
  const Runner plain(model, device, Precision::float16);
  const LiveRunner live(model, most, {device, Precision::float16, Stream::adopt(device, own)});
  const FrameField fields[] = {{"x", 0}, {"y", 4}, {"z", 8}};
  const Tensor bytes = empty({most, 12}, DType::uint8, device);
  const Tensor classes = empty({most}, DType::int32, device);

  for (const std::size_t count : {50'000, 31'000, 7'000, 900, 1}) {
    const Tensor rows = Tensor::from_host(points.data(), {std::int64_t(count), 3}, DType::float32);
    const std::vector<int> expected = plain.run(rows).classes().to_vector<int>();
    std::vector<int> found(count);
    const std::size_t before = free_memory();
    succeed(cudaMemcpyAsync(bytes.data(), points.data(), 12 * count, cudaMemcpyDefault, own));
    live.run({.data = {static_cast<std::byte*>(bytes.data()), 12 * count},
              .fields = fields,
              .point_step = 12,
              .width = std::int64_t(count),
              .is_on_device = true},
             {.classes = {classes.data<int>(), count}, .is_on_device = true});
    succeed(cudaMemcpyAsync(found.data(), classes.data(), 4 * count, cudaMemcpyDefault, own));
    succeed(cudaStreamSynchronize(own));
    require(found == expected, "a frame has the runner's classes");
    require(free_memory() == before, "a frame takes no memory from the driver");
  }
}

void check(Device device) {
  succeed(cudaSetDevice(device.index()));
  cudaStream_t own = nullptr;
  succeed(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
  const Stream stream(device);
  for (const bool is_gated : {false, true}) run_between_kernels(own, stream, is_gated);
  succeed(cudaEventQuery(to_cuda(Event())));
  run_live_frames(device, own);
  succeed(cudaStreamDestroy(own));
}

}  // namespace
}  // namespace pumice::testing

int main(int argc, char** argv) {
  return pumice::testing::report(argc, argv, pumice::testing::check);
}
