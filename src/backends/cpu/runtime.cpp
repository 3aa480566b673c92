#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#include "backends/cpu/conv/norms.hpp"
#include "backends/cpu/geometry/geometry.hpp"
#include "backends/cpu/geometry/segment_sums.hpp"
#include "backends/cpu/geometry/tree_search.hpp"
#include "backends/cpu/highway_targets.hpp"
#include "core/jobs/conv.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr std::int64_t bytes_per_thread = 1 << 19;

std::string processor_name() {
  std::ifstream listing("/proc/cpuinfo");
  for (std::string line; std::getline(listing, line);) {
    const std::size_t separator = line.find(": ");
    if (line.starts_with("model name") && separator != std::string::npos) {
      return line.substr(separator + 2);
    }
  }
  return "processor";
}

void copy_bytes(void* target, const void* source, std::size_t bytes) {
  for_each_range(static_cast<std::int64_t>(bytes), bytes_per_thread,
                 [&](std::int64_t begin, std::int64_t end) {
                   std::memcpy(static_cast<char*>(target) + begin,
                               static_cast<const char*>(source) + begin, end - begin);
                 });
}

KernelTable cpu_kernels() {
  KernelTable kernels = cpu_target::kernel_table();
  std::get<Kernel<GeometryJob>>(kernels) = cpu_target::run_geometry;
  std::get<Kernel<SearchJob>>(kernels) = cpu_target::run_search;
  std::get<Kernel<PointJob>>(kernels) = cpu_target::run_points;
  std::get<Kernel<RowJob>>(kernels) = cpu_target::run_rows;
  return kernels;
}

/// Work runs as it is submitted, so streams and events have nothing to do.
class CpuBackend final : public Backend {
 public:
  CpuBackend() : Backend(cpu_kernels()) {}

  BackendInfo probe() override {
    DeviceInfo info;
    info.description = processor_name() + " (" + highway_targets().front().name + ")";
    info.memory_bytes = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    info.compute_units = num_threads();
    return {.name = {}, .devices = {info}, .problem = {}};
  }

  void* allocate(int /*device*/, std::size_t bytes) override {
    const bool large = bytes >= 2 * huge_page;
    void* block = nullptr;
    if (posix_memalign(&block, large ? huge_page : cache_line, bytes) != 0) return nullptr;
    // Huge pages cut both the page faults of a fresh block and the TLB misses of gathering rows.
    if (large) madvise(block, bytes, MADV_HUGEPAGE);
    return block;
  }

  void deallocate(int /*device*/, void* block) noexcept override { std::free(block); }

  void upload(const Stream& /*stream*/, void* target, const void* source,
              std::size_t bytes) override {
    copy_bytes(target, source, bytes);
  }

  void download(const Stream& /*stream*/, void* target, const void* source,
                std::size_t bytes) override {
    copy_bytes(target, source, bytes);
  }

  void fill_bytes(const Stream& /*stream*/, void* target, std::uint8_t value,
                  std::size_t bytes) override {
    for_each_range(static_cast<std::int64_t>(bytes), bytes_per_thread,
                   [&](std::int64_t begin, std::int64_t end) {
                     std::memset(static_cast<char*>(target) + begin, value, end - begin);
                   });
  }

  std::shared_ptr<void> create_stream(int /*device*/) override { return nullptr; }
  std::shared_ptr<void> adopt_stream(int /*device*/, void* /*native*/) override { return nullptr; }
  void synchronize(const Stream& /*stream*/) override {}
  std::shared_ptr<EventState> record(const Stream& /*stream*/) override { return nullptr; }
  void wait(const Stream& /*stream*/, EventState& /*event*/) override {}
  std::shared_ptr<EventState> adopt_event(void* /*native*/) override { return nullptr; }

  std::vector<ConvVariant> conv_variants(int device, const ConvProblem& problem) override {
    return problem.contraction == Contraction::conv
               ? cpu_target::list_conv_variants(device, problem)
               : cpu_target::list_filter_gradient_variants(device, problem);
  }
};

}  // namespace

Backend* make_cpu_backend() { return new CpuBackend; }

}  // namespace pumice::detail
