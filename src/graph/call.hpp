#pragma once

// What an op sees of a run. A position counts among the op's own inputs or outputs.

#include <any>
#include <optional>
#include <span>
#include <vector>

#include "graph/run.hpp"

namespace pumice::detail::graph {

class Call {
 public:
  virtual ~Call() = default;

  const std::string& name() const { return step_->node->name; }
  /// In the backward pass, these two give only what the op has saved. An absent input is empty.
  const Tensor& input(int position = 0) { return value(step_->node->inputs[position]); }
  /// In the forward pass, where to write the first output, if its placement is `given`.
  const Tensor& output(int position = 0) { return value(step_->outputs[position]); }
  /// A live parameter, if the node has it.
  std::optional<Tensor> parameter(const std::optional<Parameter>& parameter) const {
    return parameter ? parameters_[parameter->position] : std::nullopt;
  }
  const std::any& prepared() const { return step_->prepared; }

  const sparse::KernelMap* map() const {
    return step_->node->map >= 0 ? &run_.geometry.map(step_->node->map) : nullptr;
  }
  const sparse::Coordinates& input_voxels(int position = 0) const {
    return *run_.geometry.voxels(plan_.graph.type_of(step_->node->inputs[position]).grid);
  }
  Shape input_shape(int position = 0) const {
    return *run_.shape_of(step_->node->inputs[position]);
  }
  const Run& run() const { return run_; }

  const Epilogue& epilogue() const { return step_->epilogue; }
  /// Bytes on the device that pass from the op's forward pass to its backward one.
  const Tensor& state() { return value(plan_.state_of(step_index())); }

 protected:
  Call(Run& run, std::span<const std::optional<Tensor>> parameters)
      : run_(run),
        plan_(*run.plan),
        parameters_(parameters),
        values_(plan_.values.size() + plan_.steps.size()) {}

  int step_index() const { return static_cast<int>(step_ - plan_.steps.data()); }
  const Tensor& value(int number) {
    if (!values_[number]) values_[number] = fetch(number);
    return *values_[number];
  }
  /// A value, or a state, that is not at hand.
  virtual Tensor fetch(int number) = 0;

  Run& run_;
  const Plan& plan_;
  std::span<const std::optional<Tensor>> parameters_;
  /// The values, then the states.
  OptionalTensors values_;
  const Step* step_ = nullptr;
};

class ForwardCall final : public Call {
 public:
  /// `arguments` are the graph's inputs, then any live parameters.
  ForwardCall(Run& run, std::span<const std::optional<Tensor>> arguments, ResultMemory* memory);
  /// Returns the graph's outputs, which without `memory` may be views of larger blocks. It waits
  /// only for the row count of a grid that depends on the features.
  std::vector<Tensor> run_steps();

  /// The parts of the epilogue that are tensors.
  const std::optional<Tensor>& scale() const { return step_->scale; }
  const std::optional<Tensor>& bias() const { return step_->bias; }
  std::optional<Tensor> operand() const {
    return epilogue().operand >= 0 ? values_[epilogue().operand] : std::nullopt;
  }

  /// For an output that the op makes itself, with its voxels if it makes those too.
  void set_output(Tensor tensor, const Geometry::Voxels& voxels = {}, int position = 0);
  /// For a `given` output on a grid that the geometry does not know: the axes before its channels.
  /// Throws if another value on that grid has other axes.
  void declare_rows(const Shape& rows);
  /// Leaves something on the host for the backward pass.
  void set_note(std::any note);

 private:
  Tensor fetch(int number) override;

  ResultMemory* memory_;
  OptionalTensors workspace_;
};

class BackwardCall final : public Call {
 public:
  BackwardCall(Run& run, const OptionalTensors& saved, const OptionalTensors& parameter_gradients,
               ResultMemory& memory);
  OptionalTensors run_steps(const OptionalTensors& output_gradients,
                            const std::vector<bool>& wanted,
                            const std::function<void(std::size_t)>& release);

  const std::any& note() const { return run_.notes[step_index()]; }
  /// The gradient of one of the op's own results. The executor deals with the epilogue.
  const Tensor& gradient(int position = 0);
  /// For an op that deals with its epilogue itself, and so also gives the operand its share.
  const Tensor& gradient_after_epilogue() { return gradient_of(step_->outputs[0]); }

  /// As a position, this stands for the epilogue's operand.
  static constexpr int operand = -1;
  /// Whether anything that is wanted depends on this input's gradient.
  bool wants(int position) const { return source(position) >= 0 && is_wanted_[source(position)]; }
  /// Adds the op's share to an input's gradient.
  void add_gradient(int position, const Tensor& share);
  /// A kernel that can add may instead read the total so far, write the new total into this room,
  /// which may be the same memory, and set that.
  const std::optional<Tensor>& total(int position) const { return gradients_[source(position)]; }
  Tensor room_for_total(int position);
  void set_total(int position, Tensor total) { gradients_[source(position)] = std::move(total); }
  /// Where to write a parameter's gradient, if it is wanted. It has the parameter's layout.
  std::optional<Tensor> room_for(const std::optional<Parameter>& parameter) const {
    return parameter && is_wanted(parameter->position) ? parameter_gradients_[parameter->position]
                                                       : std::nullopt;
  }

 private:
  Tensor fetch(int number) override;
  int source(int position) const {
    return position == operand ? epilogue().operand : step_->node->inputs[position];
  }
  bool is_wanted(int parameter) const {
    return parameter < std::ssize(parameter_gradients_) && parameter_gradients_[parameter];
  }
  const Tensor& gradient_of(int value);
  void find_wanted(const std::vector<bool>& wanted);

  const OptionalTensors& saved_;
  const OptionalTensors& parameter_gradients_;
  ResultMemory& memory_;
  /// For each value.
  std::vector<bool> is_wanted_;
  OptionalTensors gradients_;
  /// The caller's tensors for the gradients of the graph's inputs.
  OptionalTensors results_;
  bool is_epilogue_done_ = false;
};

}  // namespace pumice::detail::graph
