#include <pumice/live.hpp>

#include <algorithm>
#include <mutex>

#include <pumice/views.hpp>

#include "core/backend.hpp"
#include "core/thread_count.hpp"
#include "model/live/arena.hpp"
#include "model/live/frames.hpp"
#include "model/live/warm_up.hpp"
#include "model/prediction.hpp"
#include "sparse/cells.hpp"

namespace pumice {
namespace detail {
namespace {

LiveOptions checked(const Model& model, std::int64_t max_points, const LiveOptions& options) {
  check_takes_points(file_of(model));
  if (max_points < 1 || max_points > max_rows) {
    fail(ErrorKind::value, "max_points is ", max_points, "; expected 1 to ", max_rows,
         ", the most points in a frame");
  }
  if (options.threads != 0) check_thread_count(options.threads);
  if (options.memory < 0) {
    fail(ErrorKind::value, "the memory is ", options.memory, " bytes; expected 0 or more");
  }
  const bool has_range = options.min_range >= 0 && options.max_range > options.min_range;
  if (!has_range) {
    fail(ErrorKind::value, "the range is from ", options.min_range, " to ", options.max_range,
         "; expected 0 or more, and then a greater distance");
  }
  if (options.stream && options.stream->device() != options.device) {
    fail(ErrorKind::value, "the stream is on ", options.stream->device(), ", but the device is ",
         options.device);
  }
  return options;
}

template <class T>
void check_room(const char* name, std::span<T> output, bool is_given_by_model,
                std::int64_t needed) {
  if (output.empty()) return;
  if (!is_given_by_model) fail(ErrorKind::value, "the model gives no ", name);
  if (std::ssize(output) < needed) {
    fail(ErrorKind::value, "there is room for ", output.size(), " values of the ", name,
         ", but the frame has ", needed);
  }
}

/// `values` is contiguous.
void deliver(const Tensor& values, void* target, Device target_device) {
  if (values.size() == 0) return;
  if (!target_device.is_host()) {
    return Tensor::wrap(target, values.shape(), values.strides(), values.dtype(), target_device)
        .assign(values);
  }
  const Stream& stream = current_stream(values.device());
  backend_of(stream).download(stream, target, values.data(),
                              values.size() * itemsize(values.dtype()));
}

}  // namespace

class LiveState {
 public:
  LiveState(const Model& model, std::int64_t max_points, const LiveOptions& options)
      : options_(checked(model, max_points, options)),
        max_points_(max_points),
        stream_(options.stream ? *options.stream : Stream(options.device)),
        arena_(std::make_shared<Arena>(options.device, options.memory)),
        host_arena_(options.device.is_host() ? arena_ : std::make_shared<Arena>(Device(), 0)),
        runner_(model, options.device, options.precision) {
    const Scopes scopes(*this);
    warm_up();
    arena_->settle();
    if (host_arena_ != arena_) host_arena_->settle();
    stream_.synchronize();
  }

  const Model& model() const { return runner_.model(); }
  MemoryStats memory_stats() const { return arena_->stats(); }

  FrameReport run(const Frame& frame, const FrameOutputs& outputs) {
    const std::int64_t points = check_layout(frame);
    if (points > max_points_) {
      fail(ErrorKind::value, "the frame has ", points, " points, but the runner's max_points is ",
           max_points_);
    }
    const std::int64_t channels = model().output_channels();
    check_room("classes", outputs.classes, channels > 0, points);
    check_room("confidence", outputs.confidence, channels > 0, points);
    check_room("scores", outputs.scores, channels > 0, points * channels);
    check_room("boxes", outputs.boxes, model().detects(), 0);
    if (points == 0) return {};

    const std::scoped_lock lock(mutex_);
    const Scopes scopes(*this);
    FrameReport report = score(frame, outputs, {options_.min_range, options_.max_range});
    if (outputs.is_on_device && !options_.stream) stream_.synchronize();
    return report;
  }

 private:
  /// Gives this thread the runner's threads, stream and memory.
  struct Scopes {
    explicit Scopes(const LiveState& state)
        : threads(state.options_.threads),
          stream(state.stream_),
          host(Device(), state.host_arena_->allocator()),
          device(state.options_.device, state.arena_->allocator()) {}
    ThreadCountScope threads;
    StreamScope stream;
    AllocatorScope host;
    AllocatorScope device;
  };

  FrameReport score(const Frame& frame, const FrameOutputs& outputs, RangeCrop crop) const {
    const ModelFile& file = file_of(model());
    const Device device = options_.device;
    PreparedPoints points(file, unpack(file, frame, device, crop),
                          activation_dtype(options_.precision));
    const VoxelizedCloud voxels = points.voxelize();
    points.positions = points.features = {};

    const bool wants_confidence = !outputs.confidence.empty();
    Prediction prediction = runner_.run(voxels.coordinates_on(device), voxels.features.to(device),
                                        {.batches = 1,
                                         .classes_only = outputs.scores.empty(),
                                         .with_confidence = wants_confidence});
    if (!prediction.picked_classes && (wants_confidence || !outputs.classes.empty())) {
      pick_classes(prediction, slice(prediction.scores, 1, 0, prediction.class_channels),
                   wants_confidence);
    }

    const Device target = outputs.is_on_device ? device : Device();
    const auto spread = [&](auto output, const std::optional<Tensor>& values) {
      if (output.empty()) return;
      const Tensor& rows = voxels.point_rows;
      deliver(sparse::devoxelize(values.value().to(rows.device()), rows), output.data(), target);
    };
    spread(outputs.classes, prediction.picked_classes);
    spread(outputs.confidence, prediction.picked_confidence);
    spread(outputs.scores, prediction.scores);

    FrameReport report{.skipped_points = points.left_out.not_finite + points.left_out.outside +
                                         (voxels.is_capped ? points.capped_points() : 0),
                       .voxels = prediction.voxels,
                       .warnings = std::move(points.warnings)};
    if (voxels.is_capped) {
      report.warnings.emplace_back(
          "the frame has more voxels than the model takes, so the last ones are left out");
    }
    if (prediction.boxes) {
      const std::span found(prediction.boxes->rows);
      report.boxes = std::ssize(found);
      const auto bytes = std::as_bytes(found.first(std::min(found.size(), outputs.boxes.size())));
      deliver(Tensor::from_host(bytes.data(), {std::ssize(bytes)}, DType::uint8),
              outputs.boxes.data(), target);
    }
    return report;
  }

  /// Frames of several sizes and densities take different kernels, which a driver loads at first
  /// use. Points that lie apart need the most memory, since no stride merges them.
  void warm_up() const {
    constexpr std::int64_t least_points = 64;
    const std::int64_t channels = model().output_channels();
    const std::int64_t results = channels > 0 ? max_points_ : 0;
    std::vector<std::int32_t> classes(results);
    std::vector<float> confidence(results);
    std::vector<float> scores(results * channels);

    std::vector<std::int64_t> sizes{max_points_};
    while (sizes.back() > least_points) sizes.push_back(sizes.back() / 4);
    for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
      for (const double spacing : {3, 64}) {
        const WarmUpFrame points(file_of(model()), *size, spacing);
        try {
          const bool wants_scores = spacing > 3;
          score(points.frame(), {classes, confidence, wants_scores ? scores : std::span<float>()},
                {});
        } catch (const Error& error) {
          // The caller may know that real frames need less than these.
          const bool is_past_limit =
              error.kind() == ErrorKind::out_of_memory && options_.memory > 0;
          if (!is_past_limit || size == sizes.rbegin()) throw;
        }
      }
    }
  }

  LiveOptions options_;
  std::int64_t max_points_;
  Stream stream_;
  std::shared_ptr<Arena> arena_;
  std::shared_ptr<Arena> host_arena_;
  Runner runner_;
  std::mutex mutex_;
};

}  // namespace detail

LiveRunner::LiveRunner(const Model& model, std::int64_t max_points, const LiveOptions& options)
    : state_(std::make_shared<detail::LiveState>(model, max_points, options)) {}

const Model& LiveRunner::model() const { return state_->model(); }

MemoryStats LiveRunner::memory_stats() const { return state_->memory_stats(); }

FrameReport LiveRunner::run(const Frame& frame, const FrameOutputs& outputs) const {
  return state_->run(frame, outputs);
}

}  // namespace pumice
