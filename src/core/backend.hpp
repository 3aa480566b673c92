#pragma once

// The whole contract between the library and a back end.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <tuple>
#include <vector>

#include <pumice/device.hpp>
#include <pumice/stream.hpp>

namespace pumice::detail {

// A job is a plain description of checked work, one type for each family of kernels. Its pointers
// are on the stream's device. Running it enqueues the work and does not wait.
struct CopyJob;
struct FillJob;
struct TriangleJob;
struct ElementwiseJob;
struct WhereJob;
struct ReduceJob;
struct ScanJob;
struct IndexingJob;
struct HashJob;
struct MatmulJob;
struct LinalgJob;
struct SortPairsJob;
struct PrefixSumJob;
struct GeometryJob;
struct RowJob;
struct RowSumJob;
struct ChannelsJob;
struct ConvJob;
struct FilterGradientJob;
struct AttentionJob;
struct DetectionJob;
struct SearchJob;
struct PointJob;
struct ContinuousJob;

template <class Job>
using Kernel = void (*)(const Stream&, const Job&);

using KernelTable =
    std::tuple<Kernel<CopyJob>, Kernel<FillJob>, Kernel<TriangleJob>, Kernel<ElementwiseJob>,
               Kernel<WhereJob>, Kernel<ReduceJob>, Kernel<ScanJob>, Kernel<IndexingJob>,
               Kernel<HashJob>, Kernel<MatmulJob>, Kernel<LinalgJob>, Kernel<SortPairsJob>,
               Kernel<PrefixSumJob>, Kernel<GeometryJob>, Kernel<RowJob>, Kernel<RowSumJob>,
               Kernel<ChannelsJob>, Kernel<ConvJob>, Kernel<FilterGradientJob>,
               Kernel<AttentionJob>, Kernel<DetectionJob>, Kernel<SearchJob>, Kernel<PointJob>,
               Kernel<ContinuousJob>>;

struct ConvProblem;
struct ConvVariant;

class PUMICE_API EventState {
 public:
  virtual ~EventState() = default;
  virtual bool is_complete() = 0;
  virtual void synchronize() = 0;
  /// The `cudaEvent_t`, or a pointer to the `sycl::event`.
  virtual void* native() = 0;
};

/// One back end. It is never destroyed, and any thread may call it.
class PUMICE_API Backend {
 public:
  explicit Backend(KernelTable table) : kernels(std::move(table)) {}
  virtual ~Backend() = default;

  /// Called once, before anything else.
  virtual BackendInfo probe() = 0;

  /// Aligned to at least 64 bytes; null when the device is full.
  virtual void* allocate(int device, std::size_t bytes) = 0;
  /// Waits for all submitted work that may use the block.
  virtual void deallocate(int device, void* block) noexcept = 0;
  /// The host may reuse `source` on return.
  virtual void upload(const Stream& stream, void* target, const void* source,
                      std::size_t bytes) = 0;
  /// Waits for the bytes to arrive.
  virtual void download(const Stream& stream, void* target, const void* source,
                        std::size_t bytes) = 0;
  virtual void fill_bytes(const Stream& stream, void* target, std::uint8_t value,
                          std::size_t bytes) = 0;

  /// A native handle, which `Stream::native` exposes and whose deleter releases it.
  virtual std::shared_ptr<void> create_stream(int device) = 0;
  virtual std::shared_ptr<void> adopt_stream(int device, void* native) = 0;
  virtual void synchronize(const Stream& stream) = 0;
  /// Null if the work is already done.
  virtual std::shared_ptr<EventState> record(const Stream& stream) = 0;
  /// `event` is one of this back end's.
  virtual void wait(const Stream& stream, EventState& event) = 0;
  /// Completes with a native event, which the caller may then release or reuse.
  virtual std::shared_ptr<EventState> adopt_event(void* native) = 0;

  /// The number by which other libraries know a device.
  virtual int runtime_number(int device) { return device; }
  /// That of a native stream's device, or -1 if the stream does not tell.
  virtual int runtime_number_of(const void* /*native*/) { return -1; }
  /// False if the device's kernels are known to be unable to use another library's memory.
  virtual bool can_use(int /*device*/, const void* /*memory*/) { return true; }

  /// The contraction kernels that can run `problem`, best first. The order depends on the problem
  /// and the device's properties alone, never on a timing.
  virtual std::vector<ConvVariant> conv_variants(int device, const ConvProblem& problem) = 0;

  const KernelTable kernels;
};

/// A plug-in exports `extern "C" Backend* pumice_backend_v4()`. Change the number with this file.
inline constexpr const char* plugin_entry_point = "pumice_backend_v4";

PUMICE_API Backend& backend_of(const Stream& stream);

template <class Job>
void submit(const Stream& stream, const Job& job) {
  std::get<Kernel<Job>>(backend_of(stream).kernels)(stream, job);
}

/// The one back end that is linked in.
Backend* make_cpu_backend();

}  // namespace pumice::detail
