// Chooses and launches a kernel for either contraction.

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string_view>

#include "backends/cuda/conv/epilogue.cuh"
#include "backends/cuda/conv/kernel_list.cuh"
#include "backends/cuda/conv/shared_packing.cuh"
#include "backends/cuda/turing.cuh"
#include "core/fail.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cuda_target {
namespace {

Arithmetic arithmetic_of(const ConvProblem& problem) {
  if (problem.dtype == DType::float16) return float16;
  if (problem.dtype == DType::bfloat16) return bfloat16;
  if (problem.dtype == DType::float32) return problem.allow_tf32 ? tf32 : float32;
  if (problem.dtype == DType::float64) return float64;
  refuse_dtype(problem.dtype);
}

template <class Job>
int shared_bytes(const Contractor<Job>& kernel, int taps) {
  return kernel.shared_bytes + kernel.shared_bytes_per_tap * std::min(taps, taps_per_mask);
}

int attribute_of(int device, cudaDeviceAttr name) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, name, device), "describe a device");
  return value;
}

/// The shared memory of a multiprocessor. PUMICE_CUDA_SHARED_KB lowers it, so that one GPU can test
/// and time the kernels of a smaller one.
struct SharedMemory {
  explicit SharedMemory(int device)
      : block_bytes(attribute_of(device, cudaDevAttrMaxSharedMemoryPerBlockOptin)) {
    const char* setting = std::getenv("PUMICE_CUDA_SHARED_KB");
    if (setting == nullptr) return;
    const int whole = attribute_of(device, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    const std::string_view text = setting;
    int kilobytes = 0;
    if (std::from_chars(text.begin(), text.end(), kilobytes).ptr != text.end() || kilobytes < 64)
      fail(ErrorKind::value, "PUMICE_CUDA_SHARED_KB must be 64 or more, not '", text, "'");
    const int bytes = std::min(kilobytes, whole >> 10) << 10;
    block_bytes -= whole - bytes;
    // The driver rounds this up to a size that the hardware has.
    carveout = 100 * bytes / whole;
  }

  int block_bytes;
  int carveout = cudaSharedmemCarveoutDefault;
};

/// The kernels that one GPU can run in one arithmetic, ready to launch.
template <class Job>
struct LoadedKernels {
  LoadedKernels(int device, const std::vector<Contractor<Job>>& compiled)
      : multiprocessors(attribute_of(device, cudaDevAttrMultiProcessorCount)),
        launches_cooperatively(attribute_of(device, cudaDevAttrCooperativeLaunch) != 0) {
    constexpr const char* action = "load a kernel";
    const SharedMemory shared(device);
    const bool has_quick_float64 =
        attribute_of(device, cudaDevAttrComputeCapabilityMajor) == 9 &&
        attribute_of(device, cudaDevAttrSingleToDoublePrecisionPerfRatio) <= 2;
    const CudaDeviceScope scope(device);
    for (Contractor<Job> kernel : compiled) {
      cudaFuncAttributes code{};
      check_cuda(cudaFuncGetAttributes(&code, kernel.function), action);
      const int bytes = shared_bytes(kernel, taps_per_mask);
      if (bytes > shared.block_bytes) continue;
      if (kernel.uses_warpgroups && code.sharedSizeBytes == 0) continue;
      if (kernel.uses_wide_products && (!has_quick_float64 || code.ptxVersion < 90)) continue;
      check_cuda(
          cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
          action);
      check_cuda(
          cudaFuncSetAttribute(kernel.function, cudaFuncAttributePreferredSharedMemoryCarveout,
                               shared.carveout),
          action);
      check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                     &kernel.resident_blocks, kernel.function, kernel.threads, bytes),
                 action);
      // By the code, not by the GPU: older code lacks the wait that overlapping relies on.
      overlaps_launches = code.ptxVersion >= 90;
      kernels.push_back(kernel);
    }
  }

  std::vector<Contractor<Job>> kernels;
  int multiprocessors;
  bool launches_cooperatively;
  bool overlaps_launches = false;
};

template <class Job>
std::vector<Contractor<Job>> compiled_for(int device, Arithmetic arithmetic) {
  if constexpr (std::is_same_v<Job, ConvJob>) {
    const bool is_turing = runs_turing_code(device);
    auto compiled = is_turing ? turing_conv_kernels(arithmetic) : staged_kernels(arithmetic);
    const auto end = std::back_inserter(compiled);
    if (!is_turing || arithmetic == float16) std::ranges::copy(lean_kernels(arithmetic), end);
    if (!is_turing) std::ranges::copy(warpgroup_kernels(arithmetic), end);
    return compiled;
  } else {
    if (runs_turing_code(device)) return turing_gradient_kernels(arithmetic);
    return filter_gradient_kernels(arithmetic);
  }
}

template <class Job>
const LoadedKernels<Job>& kernels_for(int device, const ConvProblem& problem) {
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::vector<std::array<const LoadedKernels<Job>*, arithmetics>>;
  const Arithmetic arithmetic = arithmetic_of(problem);
  const std::scoped_lock lock(mutex);
  if (std::ssize(known) <= device) known.resize(device + 1);
  const LoadedKernels<Job>*& loaded = known[device][arithmetic];
  if (loaded != nullptr) return *loaded;
  return *(loaded = new LoadedKernels<Job>(device, compiled_for<Job>(device, arithmetic)));
}

std::int64_t tile_count(const Contractor<ConvJob>& kernel, const ConvProblem& problem) {
  return ceil_div(problem.rows, kernel.rows) * ceil_div(problem.out_channels, kernel.columns);
}

std::int64_t tile_count(const Contractor<FilterGradientJob>& kernel, const ConvProblem& problem) {
  return std::int64_t{ceil_div(problem.in_channels, kernel.rows)} *
         ceil_div(problem.out_channels, kernel.columns);
}

/// Only its order matters: waves of tiles, times a tile's cost as fitted on an H100.
double estimated_time(const Contractor<ConvJob>& kernel, const ConvProblem& problem,
                      int multiprocessors) {
  const std::int64_t tiles = tile_count(kernel, problem);
  const int depth = round_up(problem.in_channels, kernel.depth);
  if (kernel.is_lean) {
    // Several blocks share a multiprocessor, so their waves blur.
    const double tile = kernel.rows * kernel.columns + 64 * (kernel.rows + kernel.columns);
    return 4 * (static_cast<double>(tiles) / multiprocessors + 1) * tile * depth;
  }
  const double waves = static_cast<double>(ceil_div(tiles, multiprocessors));
  const bool is_preferred =
      arithmetic_of(problem) == float32 ? kernel.uses_wide_products : kernel.uses_warpgroups;
  const double tile = kernel.rows * (kernel.columns + 80) + 90 * kernel.columns + 3000;
  return (waves + 0.5) * tile * depth * (is_preferred ? 1 : 10);
}

double estimated_time(const Contractor<FilterGradientJob>& kernel, const ConvProblem& problem,
                      int /*multiprocessors*/) {
  // One block on a multiprocessor leaves half the partial sums that two do, but hides less latency.
  constexpr std::int64_t many_rows = 150'000;
  const bool suits_rows = (kernel.resident_blocks > 1) == (problem.rows > many_rows);
  const double tile = kernel.rows + kernel.columns + kernel.rows * kernel.columns / 128.0;
  return static_cast<double>(tile_count(kernel, problem)) * tile *
         (!kernel.uses_warpgroups ? 1
          : suits_rows            ? 0.6
                                  : 0.65);
}

/// `describe(kernel, gpu, variant)` fills in what the kernel wants.
template <class Job, class Describe>
std::vector<ConvVariant> best_first(int device, const ConvProblem& problem,
                                    const Describe& describe) {
  const LoadedKernels<Job>& gpu = kernels_for<Job>(device, problem);
  std::vector<ConvVariant> variants;
  variants.reserve(gpu.kernels.size());
  double least = 0;
  for (std::int64_t id = 0; id < std::ssize(gpu.kernels); ++id) {
    const Contractor<Job>& kernel = gpu.kernels[id];
    if ((kernel.uses_warpgroups || kernel.is_lean) && problem.has_chains) continue;
    variants.push_back({kernel.name, id, {1, vector_bytes / itemsize(problem.dtype)}, true});
    describe(kernel, gpu, variants.back());
    const double time = estimated_time(kernel, problem, gpu.multiprocessors);
    if (variants.size() > 1 && time >= least) continue;
    least = time;
    std::swap(variants.front(), variants.back());
  }
  return variants;
}

template <class Job>
cudaError_t launch_blocks(const Stream& stream, const Contractor<Job>& kernel, const Job& job,
                          std::int64_t blocks, std::optional<cudaLaunchAttribute> attribute) {
  const cudaLaunchConfig_t config{
      .gridDim = dim3(static_cast<unsigned>(blocks)),
      .blockDim = dim3(kernel.threads),
      .dynamicSmemBytes = static_cast<std::size_t>(shared_bytes(kernel, job.problem.taps)),
      .stream = cuda_stream(stream),
      .attrs = attribute ? &*attribute : nullptr,
      .numAttrs = attribute ? 1U : 0U};
  const CudaDeviceScope scope(stream);
  return cudaLaunchKernelEx(&config, kernel.function, job);
}

template <class Job>
void launch_contraction(const Stream& stream, const Job& job, std::int64_t copies) {
  const LoadedKernels<Job>& gpu = kernels_for<Job>(stream.device().index(), job.problem);
  const Contractor<Job>& kernel = gpu.kernels[job.variant.id];
  std::int64_t blocks = tile_count(kernel, job.problem) * copies;
  if (std::is_same_v<Job, ConvJob> && kernel.uses_warpgroups)
    blocks = std::min<std::int64_t>(blocks, gpu.multiprocessors);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  check_cuda(launch_blocks(stream, kernel, job, blocks,
                           gpu.overlaps_launches ? std::optional(overlap) : std::nullopt),
             "launch a convolution");
}

/// The elements that a block packs, with one vector for each thread.
int packed_per_round(const ConvProblem& problem) {
  return packing_threads * vector_bytes / itemsize(problem.dtype);
}

/// Any number of blocks gives the same result.
void launch_with_packing(const Stream& stream, const ConvJob& job) {
  const auto& gpu = kernels_for<ConvJob>(stream.device().index(), job.problem);
  const Contractor<ConvJob>& kernel = gpu.kernels[job.variant.id];
  const std::int64_t wanted =
      std::max(tile_count(kernel, job.problem),
               ceil_div(packed_elements(job), packed_per_round(job.problem)));
  cudaLaunchAttribute together{};
  together.id = cudaLaunchAttributeCooperative;
  together.val.cooperative = 1;
  for (auto blocks = std::min<std::int64_t>(wanted, gpu.multiprocessors);; blocks /= 2) {
    const cudaError_t status = launch_blocks(stream, kernel, job, blocks,
                                             blocks > 1 ? std::optional(together) : std::nullopt);
    // A GPU that is shared out may have fewer multiprocessors than it reports.
    if (status != cudaErrorCooperativeLaunchTooLarge || blocks == 1) {
      return check_cuda(status, "launch a convolution");
    }
    cudaGetLastError();
  }
}

}  // namespace

std::vector<ConvVariant> list_conv_variants(int device, const ConvProblem& problem) {
  // With more, the GPU loses longer than the launch that this saves would take the host.
  constexpr int most_packing_rounds = 8;
  return best_first<ConvJob>(
      device, problem, [&](const auto& kernel, const auto& gpu, ConvVariant& variant) {
        variant.reads_narrow_bias = true;
        if (!kernel.uses_warpgroups) return;
        variant.filter.panel = kernel.columns;
        variant.filter.stage_channels = kernel.depth;
        variant.wants_counters = variant.reads_part_vectors = true;
        if (!gpu.launches_cooperatively) return;
        variant.packs_elements =
            most_packing_rounds * gpu.multiprocessors * packed_per_round(problem);
      });
}

std::vector<ConvVariant> list_filter_gradient_variants(int device, const ConvProblem& problem) {
  return best_first<FilterGradientJob>(
      device, problem, [&](const auto& kernel, const auto& gpu, ConvVariant& variant) {
        // Whole waves of blocks, with enough splits to even out the taps.
        const std::int64_t tiles = tile_count(kernel, problem);
        const int wave = gpu.multiprocessors * std::min(kernel.resident_blocks, 2);
        variant.splits = static_cast<int>(round_up(3 * problem.taps * tiles / 2, wave) / tiles);
        variant.chunk = kernel.depth;
      });
}

void run(const Stream& stream, const ConvJob& given) {
  const ConvJob job = with_epilogue_flags(given);
  if (job.plain.weights != nullptr) return launch_with_packing(stream, job);
  launch_contraction(stream, job, 1);
}

void run(const Stream& stream, const FilterGradientJob& job) {
  launch_contraction(stream, job, job.pairs.count);
}

}  // namespace pumice::detail::cuda_target
