#include <string>

#include "backends/cuda/architectures.hpp"
#include "backends/cuda/tree_search.hpp"
#include "backends/cuda/upload_staging.hpp"
#include "core/fail.hpp"
#include "core/jobs/conv.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail {
namespace {

constexpr int oldest_gpu = 75;

class CudaEvent final : public EventState {
 public:
  /// The stream's device must be current.
  explicit CudaEvent(cudaStream_t stream) {
    check_cuda(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "create an event");
    const cudaError_t status = cudaEventRecord(event_, stream);
    if (status != cudaSuccess) cudaEventDestroy(event_);
    check_cuda(status, "record an event");
  }
  ~CudaEvent() override { cudaEventDestroy(event_); }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;

  bool is_complete() override {
    const cudaError_t status = cudaEventQuery(event_);
    if (status == cudaErrorNotReady) return false;
    check_cuda(status, "query an event");
    return true;
  }
  void synchronize() override { check_cuda(cudaEventSynchronize(event_), "finish its work"); }
  void* native() override { return event_; }

 private:
  cudaEvent_t event_ = nullptr;
};

std::string explain_missing_devices(cudaError_t status) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver is installed";
  if (status == cudaErrorInsufficientDriver) {
    return join_text("the NVIDIA driver supports CUDA ", driver / 1000, ", and this build needs ",
                     CUDART_VERSION / 1000, "; update the driver");
  }
  if (status == cudaErrorNoDevice || status == cudaSuccess) {
    return "the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES";
  }
  return join_text("the NVIDIA driver did not start: ", cudaGetErrorString(status));
}

/// Empty if this build can use a GPU of this compute capability.
std::string explain_unusable(int gpu) {
  if (gpu < oldest_gpu) return join_text("is older than sm_", oldest_gpu);
  if (has_code_for(PUMICE_CUDA_ARCHITECTURES, gpu)) return "";
  return join_text("has no code in this build, which is for ", PUMICE_CUDA_ARCHITECTURES,
                   "; install the wheel, or rebuild with -DCMAKE_CUDA_ARCHITECTURES=", gpu,
                   gpu == 90 ? "a" : "");
}

KernelTable cuda_kernels() {
  KernelTable kernels = cuda_target::kernel_table();
  std::get<Kernel<SearchJob>>(kernels) = cuda_target::run_search;
  return kernels;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend() : Backend(cuda_kernels()) {}

  BackendInfo probe() override {
    BackendInfo found;
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || count == 0) {
      found.problem = explain_missing_devices(status);
      return found;
    }
    staging_ = std::vector<UploadStaging>(count);
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp properties{};
      check_cuda(cudaGetDeviceProperties(&properties, index), "describe a device");
      const Device device(DeviceKind::cuda, index);
      const std::string description =
          join_text(properties.name, " (sm_", properties.major, properties.minor, ")");
      const std::string problem = explain_unusable(10 * properties.major + properties.minor);
      if (!problem.empty()) {
        found.problem +=
            join_text(found.problem.empty() ? "" : "; ", device, ", ", description, ", ", problem);
        continue;
      }
      found.devices.push_back({.device = device,
                               .description = description,
                               .memory_bytes = static_cast<std::int64_t>(properties.totalGlobalMem),
                               .compute_units = properties.multiProcessorCount,
                               .is_gpu = true});
    }
    return found;
  }

  void* allocate(int device, std::size_t bytes) override {
    const CudaDeviceScope scope(device);
    void* block = nullptr;
    const cudaError_t status = cudaMalloc(&block, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check_cuda(status, "allocate memory");
    return block;
  }

  // cudaFree waits for the device that owns the block.
  void deallocate(int /*device*/, void* block) noexcept override { cudaFree(block); }

  void upload(const Stream& stream, void* target, const void* source, std::size_t bytes) override {
    const CudaDeviceScope scope(stream);
    cudaPointerAttributes attributes{};
    check_cuda(cudaPointerGetAttributes(&attributes, source), "inspect a pointer");
    const bool is_pinned = attributes.type != cudaMemoryTypeUnregistered;
    UploadStaging& staging = staging_[stream.device().index()];
    if (!is_pinned && staging.try_upload(stream, target, source, static_cast<std::int64_t>(bytes)))
      return;
    check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, cuda_stream(stream)),
               "copy to the device");
    // Ordinary memory has been staged by now, but pinned memory is read in place, later.
    if (is_pinned) synchronize(stream);
  }

  void download(const Stream& stream, void* target, const void* source,
                std::size_t bytes) override {
    const CudaDeviceScope scope(stream);
    check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, cuda_stream(stream)),
               "copy to the host");
    synchronize(stream);
  }

  void fill_bytes(const Stream& stream, void* target, std::uint8_t value,
                  std::size_t bytes) override {
    const CudaDeviceScope scope(stream);
    check_cuda(cudaMemsetAsync(target, value, bytes, cuda_stream(stream)), "fill memory");
  }

  std::shared_ptr<void> create_stream(int device) override {
    const CudaDeviceScope scope(device);
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return {stream, [](cudaStream_t owned) { cudaStreamDestroy(owned); }};
  }

  std::shared_ptr<void> adopt_stream(int /*device*/, void* native) override {
    return {native, [](void* /*borrowed*/) {}};
  }

  void synchronize(const Stream& stream) override {
    const CudaDeviceScope scope(stream);
    check_cuda(cudaStreamSynchronize(cuda_stream(stream)), "finish its work");
  }

  std::shared_ptr<EventState> record(const Stream& stream) override {
    const CudaDeviceScope scope(stream);
    return std::make_shared<CudaEvent>(cuda_stream(stream));
  }

  void wait(const Stream& stream, EventState& event) override {
    const CudaDeviceScope scope(stream);
    check_cuda(cudaStreamWaitEvent(cuda_stream(stream), static_cast<cudaEvent_t>(event.native())),
               "wait for an event");
  }

  /// An event cannot be copied, but one that follows it on a stream of its own is as good.
  std::shared_ptr<EventState> adopt_event(void* native) override {
    int device = 0;
    check_cuda(cudaGetDevice(&device), "find the current device");
    const std::shared_ptr<void> owner = create_stream(device);
    auto* const stream = static_cast<cudaStream_t>(owner.get());
    check_cuda(cudaStreamWaitEvent(stream, static_cast<cudaEvent_t>(native)), "adopt an event");
    return std::make_shared<CudaEvent>(stream);
  }

  std::vector<ConvVariant> conv_variants(int device, const ConvProblem& problem) override {
    return problem.contraction == Contraction::conv
               ? cuda_target::list_conv_variants(device, problem)
               : cuda_target::list_filter_gradient_variants(device, problem);
  }

 private:
  std::vector<UploadStaging> staging_;
};

}  // namespace

extern "C" PUMICE_API Backend* pumice_backend_v4() { return new CudaBackend; }

}  // namespace pumice::detail
