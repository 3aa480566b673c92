#include <pumice/program.hpp>

#include <algorithm>
#include <limits>

#include <nlohmann/json.hpp>

#include "core/mutex.hpp"
#include "graph/call.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace graph {

NLOHMANN_JSON_SERIALIZE_ENUM(Rows, {{Rows::voxels, "voxels"},
                                    {Rows::batches, "batches"},
                                    {Rows::dense, "dense"},
                                    {Rows::points, "points"},
                                    {Rows::boxes, "boxes"}})

}  // namespace graph

using namespace graph;

class Program::Variants {
 public:
  explicit Variants(std::string_view text) : description_(parse_json(text, "the program")) {
    dims_ = description_.at("dims");
    for (const Json& input : description_.at("inputs")) {
      inputs_.push_back({input.at(0), {input.at(1), input.at(2)}});
    }
    for (const Json& entry : description_.at("parameters")) {
      const std::vector<std::int64_t> shape = entry.at(1);
      const auto position = static_cast<int>(parameters_.size());
      parameters_[entry.at(0)] = {Shape(shape.begin(), shape.end()), position};
    }
  }

  std::shared_ptr<const Plan> plan_for(const Arguments& arguments) {
    check_inputs(arguments);
    const auto channels = [&](std::size_t input) {
      const std::optional<Tensor>& tensor = arguments.tensors[input];
      return tensor && tensor->ndim() >= 2 ? tensor->shape().back() : 0;
    };
    const std::scoped_lock lock(mutex_);
    for (const auto& known : plans_) {
      std::size_t same = 0;
      while (same < inputs_.size() && known->graph.values[same].type.channels == channels(same)) {
        ++same;
      }
      if (same == inputs_.size()) return known;
    }
    std::vector<Value> inputs = inputs_;
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].type.channels = channels(i);
    const auto compiled = std::make_shared<const Compiled>(read(inputs));
    return plans_.emplace_back(compiled, &compiled->plan);
  }

 private:
  struct Compiled {
    Graph graph;
    Plan plan{graph};
    explicit Compiled(Graph source) : graph(std::move(source)) {}
  };

  Graph read(const std::vector<Value>& inputs) const try {
    Graph graph;
    graph.dims = dims_;
    graph.is_stored = false;
    return read_graph(std::move(graph), inputs, description_.at("graph"), parameters_);
  } catch (const Error& error) {
    // No file is at fault here.
    fail(error.kind() == ErrorKind::file ? ErrorKind::value : error.kind(), error.what());
  }

  void check_inputs(const Arguments& arguments) const {
    if (arguments.tensors.size() != inputs_.size() + parameters_.size() || !arguments.tensors[0] ||
        arguments.voxels.size() != inputs_.size()) {
      fail(ErrorKind::value, "the arguments do not match the program");
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].type.rows != Rows::voxels) continue;
      const sparse::Coordinates& voxels = arguments.voxels[i].value();
      if (dims_ != 0 && voxels.dims() != dims_) {
        fail(ErrorKind::value, "a layer with ", dims_, " axes got voxels with ", voxels.dims());
      }
      if (const std::optional<Tensor>& features = arguments.tensors[i]) {
        check_features("a sparse layer", "features", *features, voxels.rows());
      }
    }
  }

  const Json description_;
  int dims_ = 0;
  std::vector<Value> inputs_;
  graph::Parameters parameters_;
  Mutex mutex_;
  std::vector<std::shared_ptr<const Plan>> plans_;
};

Program::Program(std::string_view description)
    : variants_(std::make_shared<Variants>(description)) {}

Program::Results Program::forward(const Arguments& arguments, ResultMemory& memory) const {
  std::shared_ptr<const Plan> plan = variants_->plan_for(arguments);
  const Graph& graph = plan->graph;
  const Tensor& first = *arguments.tensors[0];
  Run run{.plan = std::move(plan),
          .geometry = Geometry(graph, arguments.voxels, arguments.batches),
          .device = first.device(),
          .dtype = first.dtype(),
          .casts_weights = arguments.casts_weights};
  for (int i = 0; i < graph.inputs; ++i) {
    if (const auto& input = arguments.tensors[i])
      run.geometry.learn_shape(graph.type_of(i), *input);
  }
  if (arguments.needs_tape) run.saved.emplace(run, static_cast<int>(arguments.tensors.size()));
  Results results;
  results.outputs = ForwardCall(run, arguments.tensors, &memory).run_steps();
  for (const Node& node : graph.nodes) {
    const Type& type = graph.type_of(node.outputs[0]);
    const bool is_given = node.onto >= 0 || type.grid == graph.type_of(node.inputs[0]).grid;
    if (type.rows == Rows::voxels && !is_given) {
      results.voxels.push_back(run.geometry.voxels(type.grid).value());
    }
  }
  if (arguments.needs_tape) {
    results.blocks = run.saved->take_blocks();
    results.tape.emplace(std::make_shared<Run>(std::move(run)));
  }
  return results;
}

sparse::Coordinates new_voxels(const sparse::Coordinates& inputs, const NewVoxels& how) {
  const MapKind strided = how.by_cells ? MapKind::strided_cells : MapKind::strided;
  const MapKind kind = how.is_transposed ? MapKind::transposed : strided;
  return build_map({kind, how.window, how.first_axis_fastest}, inputs).outputs();
}

bool may_repeat(const sparse::Coordinates& voxels) { return CoordinateSet::of(voxels).may_repeat; }

std::int64_t batch_limit(const sparse::Coordinates& voxels) {
  return CoordinateSet::of(voxels).batch_count("batch_limit", {});
}

bool Tape::reads(int position) const { return run_->saved->last_steps().at(position) >= 0; }

int Tape::input_count() const { return run_->plan->graph.inputs; }

OptionalTensors Tape::backward(const OptionalTensors& output_gradients,
                               const OptionalTensors& saved, const std::vector<bool>& wanted,
                               const OptionalTensors& parameter_gradients, ResultMemory& memory,
                               const std::function<void(std::size_t)>& release) const {
  return BackwardCall(*run_, saved, parameter_gradients, memory)
      .run_steps(output_gradients, wanted, release);
}

}  // namespace pumice::detail
