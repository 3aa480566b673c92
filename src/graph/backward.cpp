#include <algorithm>
#include <utility>

#include <pumice/interrupt.hpp>
#include <pumice/ops/elementwise.hpp>

#include "graph/call.hpp"

namespace pumice::detail::graph {

BackwardCall::BackwardCall(Run& run, const OptionalTensors& saved,
                           const OptionalTensors& parameter_gradients, ResultMemory& memory)
    : Call(run, std::span(saved).subspan(run.plan->graph.inputs)),
      saved_(saved),
      parameter_gradients_(parameter_gradients),
      memory_(memory),
      is_wanted_(plan_.values.size()),
      gradients_(plan_.values.size()),
      results_(plan_.graph.inputs) {}

OptionalTensors BackwardCall::run_steps(const OptionalTensors& output_gradients,
                                        const std::vector<bool>& wanted,
                                        const std::function<void(std::size_t)>& release) {
  find_wanted(wanted);
  for (std::size_t i = 0; i < plan_.graph.outputs.size(); ++i) {
    std::optional<Tensor>& total = gradients_[plan_.graph.outputs[i].value];
    if (const auto& given = output_gradients.at(i)) total = total ? add(*total, *given) : *given;
  }
  const std::vector<int>& last_steps = run_.saved->last_steps();
  for (int index = static_cast<int>(plan_.steps.size()); index-- > 0;) {
    check_interrupt();
    step_ = &plan_.steps[index];
    is_epilogue_done_ = false;
    memory_.expect_results(step_->placement == Placement::own);
    if (is_wanted_[step_->outputs[0]]) step_->node->op->backward(*this);
    for (const int output : step_->outputs) {
      gradients_[output].reset();
      values_[output].reset();
    }
    // The arguments are their owner's, so dropping them would free nothing.
    for (auto i = parameter_gradients_.size() + plan_.graph.inputs; i < saved_.size(); ++i) {
      if (last_steps.at(i) == index) release(i);
    }
  }
  gradients_.resize(plan_.graph.inputs);
  return std::move(gradients_);
}

void BackwardCall::find_wanted(const std::vector<bool>& wanted) {
  std::copy_n(wanted.begin(), plan_.graph.inputs, is_wanted_.begin());
  for (const Step& step : plan_.steps) {
    step_ = &step;
    bool any = wants(operand);
    for (const int input : step.node->inputs) any |= is_wanted_[input];
    for (const int parameter : step.node->parameters) any |= is_wanted(parameter);
    for (const int output : step.outputs) is_wanted_[output] = any;
  }
}

Tensor BackwardCall::fetch(int number) {
  if (!run_.saved->is_recomputed(number)) return run_.saved->find(run_, number, saved_);
  const Step* reader = std::exchange(step_, &plan_.steps[plan_.values[number].step]);
  Tensor again = step_->node->op->recompute(*this);
  step_ = reader;
  return again;
}

const Tensor& BackwardCall::gradient_of(int value) {
  std::optional<Tensor>& total = gradients_[value];
  if (!total) total = zeros(*run_.shape_of(value), run_.dtype_of(value), run_.device);
  return *total;
}

const Tensor& BackwardCall::gradient(int position) {
  const int result = step_->outputs[position];
  if (position > 0 || std::exchange(is_epilogue_done_, true)) return gradient_of(result);
  if (!epilogue().is_sum_and_relu()) {
    fail(ErrorKind::value, name(), ": of products and activations, only ReLU has a gradient");
  }
  if (epilogue().activates())
    gradients_[result] = where(less_equal(output(), 0), 0, gradient_of(result));
  if (wants(operand)) add_gradient(operand, gradient_of(result));
  return gradient_of(result);
}

void BackwardCall::add_gradient(int position, const Tensor& share) {
  const std::optional<Tensor>& so_far = total(position);
  set_total(position, so_far ? add(*so_far, share, room_for_total(position)) : share);
}

Tensor BackwardCall::room_for_total(int position) {
  const int input = source(position);
  const Shape shape = *run_.shape_of(input);
  if (input >= plan_.graph.inputs) return empty(shape, run_.dtype_of(input), run_.device);
  if (!results_[input]) results_[input] = memory_.allocate(shape, run_.dtype_of(input));
  return *results_[input];
}

}  // namespace pumice::detail::graph
