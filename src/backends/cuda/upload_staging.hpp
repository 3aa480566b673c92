#pragma once

// The driver stages ordinary memory on one thread, at a sixth of the speed of the bus. This does so
// on all of them.

#include <array>
#include <cstring>
#include <mutex>

#include <pumice/device.hpp>
#include <pumice/kernel/launch_cpu.hpp>
#include <pumice/kernel/launch_cuda.hpp>

#include "core/integer_math.hpp"

namespace pumice::detail {

/// Pinned buffers for one GPU, which are never freed.
class UploadStaging {
 public:
  /// Returns false, having done nothing, where the driver would do as well. The stream's device
  /// must be current.
  bool try_upload(const Stream& stream, void* target, const void* source, std::int64_t bytes) {
    if (bytes < least_bytes || num_threads() < least_threads) return false;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    for (std::int64_t start = 0; start < bytes; start += buffer_bytes) {
      const Buffer& buffer = next_buffer();
      const std::int64_t count = lesser(buffer_bytes, bytes - start);
      const char* part = static_cast<const char*>(source) + start;
      for_each_range(count, thread_bytes, [&](std::int64_t begin, std::int64_t end) {
        std::memcpy(static_cast<char*>(buffer.bytes) + begin, part + begin, end - begin);
      });
      check_cuda(cudaMemcpyAsync(static_cast<char*>(target) + start, buffer.bytes, count,
                                 cudaMemcpyHostToDevice, cuda_stream(stream)),
                 action);
      check_cuda(cudaEventRecord(buffer.sent, cuda_stream(stream)), action);
    }
    return true;
  }

 private:
  static constexpr std::int64_t least_bytes = 1 << 19;
  static constexpr std::int64_t buffer_bytes = 2 << 20;
  static constexpr std::int64_t thread_bytes = 1 << 17;
  static constexpr int least_threads = 3;
  static constexpr const char* action = "copy to the device";

  struct Buffer {
    void* bytes = nullptr;
    cudaEvent_t sent = nullptr;
  };

  /// Waits until its last contents have been sent.
  const Buffer& next_buffer() {
    Buffer& buffer = buffers_[turn_++ % buffers_.size()];
    if (buffer.sent == nullptr) {
      check_cuda(cudaEventCreateWithFlags(&buffer.sent, cudaEventDisableTiming), action);
    }
    if (buffer.bytes == nullptr) check_cuda(cudaMallocHost(&buffer.bytes, buffer_bytes), action);
    check_cuda(cudaEventSynchronize(buffer.sent), action);
    return buffer;
  }

  std::mutex mutex_;
  std::array<Buffer, 2> buffers_;
  std::size_t turn_ = 0;
};

}  // namespace pumice::detail
