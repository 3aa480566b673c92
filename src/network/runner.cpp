#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include <pumice/model.hpp>
#include <pumice/sparse/voxelize.hpp>

#include "io/text.hpp"
#include "network/model_file.hpp"
#include "network/plan.hpp"

namespace pumice {
namespace detail {

class RunnerState {
 public:
  RunnerState(const Model& model, Device device, Precision precision)
      : model(model),
        file(*model.file_),
        device(device),
        precision(precision),
        voxelizes_on_host(!device_info(device).has_float64),
        plan(file.graph, device, precision) {
    // Other threads and streams may then use the weights with no event to wait for.
    synchronize(device);
  }

  const Model model;
  const ModelFile& file;
  const Device device;
  const Precision precision;
  const bool voxelizes_on_host;
  const Plan plan;
};

}  // namespace detail

namespace {

using detail::fail;

constexpr std::array<std::string_view, 4> precision_names{"float32", "tf32", "float16", "bfloat16"};
constexpr std::array<std::string_view, 4> short_precision_names{"fp32", "tf32", "fp16", "bf16"};

/// Does nothing unless the options ask for times.
class StageClock {
 public:
  StageClock(Device device, const RunOptions& options)
      : device_(device), is_on_(options.time_stages) {
    if (is_on_) start_ = settled_time();
  }

  void end(const char* stage) {
    if (!is_on_) return;
    const TimePoint now = settled_time();
    stages_.push_back({stage, std::chrono::duration<double>(now - start_).count()});
    start_ = now;
  }

  std::vector<StageTime> take() { return std::move(stages_); }

 private:
  using TimePoint = std::chrono::steady_clock::time_point;

  TimePoint settled_time() const {
    synchronize(device_);
    return std::chrono::steady_clock::now();
  }

  Device device_;
  bool is_on_;
  TimePoint start_;
  std::vector<StageTime> stages_;
};

Tensor score_voxels(const detail::Plan& plan, const sparse::Coordinates& coordinates,
                    const Tensor& features, StageClock& clock) {
  const std::vector<sparse::KernelMap> maps = plan.build_maps(coordinates);
  clock.end("maps");
  Tensor scores = plan.run(features, maps);
  clock.end("layers");
  return scores;
}

void check_voxels(const detail::RunnerState& state, const sparse::Coordinates& coordinates,
                  const Tensor& features) {
  if (coordinates.device() != state.device || features.device() != state.device) {
    fail(ErrorKind::value, "run: got coordinates on ", coordinates.device(), " and features on ",
         features.device(), ", but the model is on ", state.device);
  }
  if (coordinates.dims() != 3) {
    fail(ErrorKind::value, "run: got coordinates of shape ", coordinates.indices().shape(),
         "; expected [voxels, 4]: batch, x, y, z");
  }
  if (!is_floating(features.dtype())) {
    fail(ErrorKind::type, "run: got ", features.dtype(), " features; expected floats");
  }
  const Shape expected{coordinates.rows(), std::ssize(state.file.features.names)};
  if (features.shape() != expected) {
    fail(ErrorKind::value, "run: got features of shape ", features.shape(), "; expected ", expected,
         ", a row for each voxel with the model's input channels");
  }
}

}  // namespace

std::string_view precision_name(Precision precision) {
  return precision_names.at(static_cast<std::size_t>(precision));
}

Precision parse_precision(std::string_view name) {
  const std::string lower = detail::lower_case(name);
  for (std::size_t i = 0; i < precision_names.size(); ++i) {
    if (lower == precision_names[i] || lower == short_precision_names[i]) {
      return static_cast<Precision>(i);
    }
  }
  fail(ErrorKind::value, "a model cannot run in ", detail::in_quotes(name),
       "; choose float32, tf32, float16 or bfloat16");
}

Tensor Prediction::classes() const {
  if (scores.ndim() != 2) {
    fail(ErrorKind::value, "classes: the scores have shape ", scores.shape(),
         "; expected [rows, classes]");
  }
  const Tensor host = scores.to(Device()).contiguous();
  const std::int64_t columns = host.shape(1);
  Tensor classes = empty({host.shape(0)}, DType::int32);
  const float* row = host.data<float>();
  for (std::int32_t& best : std::span(classes.data<std::int32_t>(), classes.size())) {
    const float* end = row + columns;
    const bool has_nan = std::any_of(row, end, [](float score) { return std::isnan(score); });
    best = has_nan ? -1 : static_cast<std::int32_t>(std::max_element(row, end) - row);
    row = end;
  }
  return classes;
}

Runner::Runner(const Model& model, Device device, Precision precision)
    : state_(std::make_shared<const detail::RunnerState>(model, device, precision)) {}

const Model& Runner::model() const { return state_->model; }

Device Runner::device() const { return state_->device; }

Precision Runner::precision() const { return state_->precision; }

bool Runner::voxelizes_on_host() const { return state_->voxelizes_on_host; }

Prediction Runner::run(const PointCloud& cloud, const RunOptions& options) const {
  const detail::InputFeatures& wanted = state_->file.features;
  const Device device = state_->device;
  StageClock clock(device, options);

  const detail::PointInputs points = read_points(wanted, cloud, state_->plan.dtype());
  const Device voxelizer = state_->voxelizes_on_host ? Device() : device;
  const sparse::Voxels voxels =
      sparse::voxelize(points.positions.to(voxelizer), points.features.to(voxelizer),
                       state_->file.voxel_size, {.prepend_offsets = wanted.first_offset >= 0});
  const sparse::Coordinates coordinates =
      voxelizer == device ? voxels.coordinates
                          : sparse::Coordinates(voxels.coordinates.indices().to(device));
  const Tensor features = place_offsets(wanted, voxels.features).to(device);
  clock.end("voxelize");

  const Tensor voxel_scores = score_voxels(state_->plan, coordinates, features, clock);
  Tensor scores = sparse::devoxelize(voxel_scores.to(voxelizer), voxels.point_rows).to(Device());
  clock.end("devoxelize");
  return {std::move(scores), coordinates.rows(), points.skipped, clock.take()};
}

Prediction Runner::run(const Tensor& points, const RunOptions& options) const {
  return run(name_columns(state_->file.features, points), options);
}

Prediction Runner::run(const sparse::Coordinates& coordinates, const Tensor& features,
                       const RunOptions& options) const {
  check_voxels(*state_, coordinates, features);
  StageClock clock(state_->device, options);
  Tensor scores = score_voxels(state_->plan, coordinates, features, clock);
  return {std::move(scores), coordinates.rows(), 0, clock.take()};
}

}  // namespace pumice
