#include <array>
#include <chrono>

#include <pumice/model.hpp>
#include <pumice/sparse/voxelize.hpp>
#include <pumice/views.hpp>

#include "graph/call.hpp"
#include "io/text.hpp"
#include "model/model_file.hpp"
#include "model/points.hpp"
#include "model/prediction.hpp"

namespace pumice {
namespace detail {

class RunnerState {
 public:
  RunnerState(const Model& model, Device device, Precision precision)
      : model(model),
        file(*model.file_),
        device(device),
        precision(precision),
        dtype(activation_dtype(precision)),
        plan(std::make_shared<const graph::Plan>(file.graph, device, dtype)) {
    // Other threads and streams may then use the weights with no event to wait for.
    synchronize(device);
  }

  static const ModelFile& file_of(const Model& model) { return *model.file_; }

  const Model model;
  const ModelFile& file;
  const Device device;
  const Precision precision;
  /// That of the weights and activations.
  const DType dtype;
  const std::shared_ptr<const graph::Plan> plan;
};

const ModelFile& file_of(const Model& model) { return RunnerState::file_of(model); }

}  // namespace detail

namespace {

using detail::fail;
using detail::graph::Graph;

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

/// A float32 copy, in the layout that the output asks for.
Tensor copy_out(Tensor values, bool channels_first) {
  if (channels_first) {
    Shape axes{0, values.ndim() - 1};
    for (int axis = 1; axis < values.ndim() - 1; ++axis) axes.push_back(axis);
    values = transpose(values, axes);
  }
  Tensor copy = empty(values.shape(), DType::float32, values.device());
  copy.assign(values);
  return copy;
}

/// Sets a prediction's scores, and makes its outputs on the input's voxels views of them.
void set_scores(Prediction& prediction, const Graph& graph, const Tensor& scores) {
  prediction.scores = scores;
  std::int64_t column = 0;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const detail::graph::Type& type = graph.type_of(graph.outputs[i].value);
    if (type.grid != 0) continue;
    prediction.outputs[i].values = slice(scores, 1, column, column + type.channels);
    column += type.channels;
  }
}

Prediction score_voxels(const detail::RunnerState& state, const sparse::Coordinates& coordinates,
                        const Tensor& features, std::optional<std::int64_t> batches,
                        const RunOptions& options, StageClock& clock) {
  const Graph& graph = state.file.graph;
  detail::graph::Run run{.plan = state.plan,
                         .geometry = {graph, std::array{std::optional(coordinates)}, batches},
                         .device = state.device,
                         .dtype = state.dtype,
                         .allow_tf32 = state.precision == Precision::tf32};
  clock.end("maps");
  const std::array inputs{std::optional(features.astype(state.dtype))};
  const std::vector<Tensor> values = detail::graph::ForwardCall(run, inputs, nullptr).run_steps();
  Prediction prediction;
  prediction.voxels = coordinates.rows();
  prediction.class_channels = graph.class_channels;
  prediction.outputs.resize(values.size());
  const std::int64_t columns = options.classes_only ? 0 : graph.score_channels;
  set_scores(prediction, graph, empty({coordinates.rows(), columns}, DType::float32, state.device));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const detail::graph::GraphOutput& output = graph.outputs[i];
    ModelOutput& result = prediction.outputs[i];
    result.name = output.name;
    result.kind = state.file.output_kinds[i];
    if (result.kind == OutputKind::boxes) {
      result.values = values[i];
      if (!prediction.boxes)
        prediction.boxes = detail::read_boxes(values[i], state.file.class_names);
    } else if (result.kind != OutputKind::points) {
      result.values = copy_out(values[i], output.channels_first);
      result.coordinates = run.geometry.voxels(graph.type_of(output.value).grid);
    } else if (!options.classes_only) {
      result.values.assign(values[i]);
    } else if (!prediction.picked_classes) {
      detail::pick_classes(prediction, values[i], options.with_confidence);
    }
  }
  clock.end("layers");
  return prediction;
}

template <class Points>
detail::PreparedPoints prepare(const detail::RunnerState& state, const Points& points,
                               const RunOptions& options) {
  detail::check_takes_points(state.file);
  return {state.file, points, detail::voxelizing_device(state.device), state.dtype, options.units};
}

ModelInput voxelize_points(const detail::RunnerState& state, detail::PreparedPoints points) {
  const detail::VoxelizedCloud voxels = points.voxelize();
  return {{voxels.coordinates_on(state.device), voxels.features.to(state.device),
           voxels.point_rows.to(state.device)},
          points.warnings};
}

template <class Points>
Prediction score_points(const detail::RunnerState& state, const Points& given,
                        const RunOptions& options) {
  StageClock clock(state.device, options);
  detail::PreparedPoints points = prepare(state, given, options);
  const detail::VoxelizedCloud voxels = points.voxelize();
  points.positions = points.features = {};
  const sparse::Coordinates coordinates = voxels.coordinates_on(state.device);
  const Tensor features = voxels.features.to(state.device);
  clock.end("voxelize");

  Prediction prediction = score_voxels(state, coordinates, features, 1, options, clock);
  const Tensor& rows = voxels.point_rows;
  const auto for_each_point = [&](const Tensor& values) {
    if (values.ndim() == 2 && values.shape(1) == 0) return empty({rows.size(), 0});
    return sparse::devoxelize(values.to(rows.device()), rows).to(Device());
  };
  set_scores(prediction, state.file.graph, for_each_point(prediction.scores));
  for (std::optional<Tensor>* picked :
       {&prediction.picked_classes, &prediction.picked_confidence}) {
    if (*picked) *picked = for_each_point(**picked);
  }
  if (voxels.is_capped) prediction.capped_points = points.capped_points();
  clock.end("devoxelize");
  prediction.skipped_points = points.left_out.not_finite;
  prediction.withheld_points = points.left_out.withheld;
  prediction.noise_points = points.left_out.noise;
  prediction.outside_points = points.left_out.outside;
  prediction.warnings = std::move(points.warnings);
  prediction.stages = clock.take();
  return prediction;
}

void check_voxels(const detail::RunnerState& state, const sparse::Coordinates& coordinates,
                  const Tensor& features) {
  if (coordinates.device() != state.device || features.device() != state.device) {
    fail(ErrorKind::value, "run: got coordinates on ", coordinates.device(), " and features on ",
         features.device(), ", but the model is on ", state.device);
  }
  if (const int dims = state.file.graph.dims; coordinates.dims() != dims) {
    fail(ErrorKind::value, "run: got coordinates of shape ", coordinates.indices().shape(),
         "; expected [voxels, ", 1 + dims, "], batch first");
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

std::string_view detail::precision_name(Precision precision) {
  return precision_names.at(static_cast<std::size_t>(precision));
}

Precision detail::parse_precision(std::string_view name) {
  const std::string lower = detail::lower_case(name);
  for (std::size_t i = 0; i < precision_names.size(); ++i) {
    if (lower == precision_names[i] || lower == short_precision_names[i]) {
      return static_cast<Precision>(i);
    }
  }
  fail(ErrorKind::value, "a model cannot run in ", detail::in_quotes(name),
       "; choose float32, tf32, float16 or bfloat16");
}

Runner::Runner(const Model& model, Device device, Precision precision)
    : state_(std::make_shared<const detail::RunnerState>(model, device, precision)) {}

const Model& Runner::model() const { return state_->model; }

Device Runner::device() const { return state_->device; }

Precision Runner::precision() const { return state_->precision; }

Prediction Runner::run(const PointCloud& cloud, const RunOptions& options) const {
  return score_points(*state_, cloud, options);
}

Prediction Runner::run(const Tensor& points, const RunOptions& options) const {
  return score_points(*state_, points, options);
}

ModelInput Runner::voxelize(const PointCloud& cloud, const RunOptions& options) const {
  return voxelize_points(*state_, prepare(*state_, cloud, options));
}

ModelInput Runner::voxelize(const Tensor& points, const RunOptions& options) const {
  return voxelize_points(*state_, prepare(*state_, points, options));
}

Prediction Runner::run(const sparse::Coordinates& coordinates, const Tensor& features,
                       const RunOptions& options) const {
  check_voxels(*state_, coordinates, features);
  StageClock clock(state_->device, options);
  const std::vector<int> extent = state_->file.recipe.fixed_extent();
  const bool lacks_extent = coordinates.extent().empty() && !extent.empty();
  const auto voxels =
      lacks_extent ? sparse::Coordinates(coordinates.indices(), extent) : coordinates;
  Prediction prediction = score_voxels(*state_, voxels, features, options.batches, options, clock);
  prediction.stages = clock.take();
  return prediction;
}

}  // namespace pumice
