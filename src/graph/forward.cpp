#include <pumice/interrupt.hpp>
#include <pumice/views.hpp>

#include "core/integer_math.hpp"
#include "graph/call.hpp"
#include "graph/workspace.hpp"

namespace pumice::detail::graph {

ForwardCall::ForwardCall(Run& run, std::span<const std::optional<Tensor>> arguments,
                         ResultMemory* memory)
    : Call(run, arguments.subspan(run.plan->graph.inputs)), memory_(memory) {
  for (int i = 0; i < plan_.graph.inputs; ++i) values_[i] = arguments[i].value_or(Tensor());
  if (memory == nullptr && run.device.is_host()) {
    workspace_ = make_workspace(plan_, run.geometry, run.dtype);
  }
}

std::vector<Tensor> ForwardCall::run_steps() {
  for (const Step& step : plan_.steps) {
    check_interrupt();
    step_ = &step;
    if (memory_ != nullptr) memory_->expect_results(step.placement == Placement::own);
    step.node->op->forward(*this);
    for (const int output : step.outputs) {
      const bool is_missing = run_.saved && plan_.values[output].saved_for >= 0 &&
                              !run_.saved->has_place(output) && !run_.saved->is_recomputed(output);
      if (is_missing) run_.saved->room_for(run_, output, *memory_).assign(value(output));
    }
    for (const int used : step.last_uses) values_[used].reset();
    values_[plan_.state_of(step_index())].reset();
  }
  std::vector<Tensor> outputs;
  outputs.reserve(plan_.graph.outputs.size());
  for (const GraphOutput& output : plan_.graph.outputs) outputs.push_back(value(output.value));
  return outputs;
}

Tensor ForwardCall::fetch(int number) {
  const bool is_state = number >= plan_.state_of(0);
  const bool is_result = !is_state && plan_.values[number].output >= 0 && memory_ != nullptr;
  if (run_.saved && !is_result && run_.saved->has_place(number)) {
    return run_.saved->room_for(run_, number, *memory_);
  }
  if (is_state) return empty({step_->saved.state_bytes}, DType::uint8, run_.device);
  if (const PlannedValue& planned = plan_.values[number]; planned.concatenation >= 0) {
    return slice(value(planned.concatenation), -1, planned.first_column,
                 planned.first_column + plan_.graph.type_of(number).channels);
  }
  if (!workspace_.empty() && workspace_[number]) return *workspace_[number];
  const Shape shape = run_.shape_of(number).value();
  const DType dtype = run_.dtype_of(number);
  if (is_result) return memory_->allocate(shape, dtype);
  // A GPU's kernels are much quicker on rows that start whole vectors.
  constexpr int vector_bytes = 16;
  const std::int64_t multiple = vector_bytes / itemsize(dtype);
  if (plan_.graph.is_stored && !run_.device.is_host() && shape.size() == 2 &&
      shape[1] % multiple != 0) {
    return slice(empty({shape[0], round_up(shape[1], multiple)}, dtype, run_.device), 1, 0,
                 shape[1]);
  }
  return empty(shape, dtype, run_.device);
}

void ForwardCall::set_output(Tensor tensor, const Geometry::Voxels& voxels, int position) {
  const int output = step_->outputs[position];
  const Type& type = plan_.graph.type_of(output);
  if (voxels) run_.geometry.set_voxels(type.grid, *voxels);
  if (type.rows == Rows::dense) declare_rows({tensor.shape().begin(), tensor.shape().end() - 1});
  run_.geometry.learn_shape(type, tensor);
  values_[output] = std::move(tensor);
}

void ForwardCall::declare_rows(const Shape& rows) {
  const Shape& known = run_.geometry.learn_rows(plan_.graph.type_of(step_->outputs[0]).grid, rows);
  if (known != rows) {
    fail(ErrorKind::value, name(), ": its output's grid is ", rows, ", but must match one of ",
         known, "; give the input the extent that the model needs");
  }
}

void ForwardCall::set_note(std::any note) {
  if (!run_.saved) return;
  run_.notes.resize(plan_.steps.size());
  run_.notes[step_index()] = std::move(note);
}

}  // namespace pumice::detail::graph
