#include "graph/saved_values.hpp"

#include <algorithm>

#include "core/integer_math.hpp"
#include "core/layout.hpp"
#include "graph/run.hpp"

namespace pumice::detail::graph {
namespace {

constexpr std::int64_t saved_alignment = 256;
/// From this size on, a value is recomputed if it can be, and otherwise starts a block, so that the
/// backward pass can free it early.
constexpr std::int64_t large_bytes = 8 << 20;

std::int64_t bytes_of(const Run& run, int value) {
  return checked_count(*run.shape_of(value)) * itemsize(run.dtype_of(value));
}

}  // namespace

SavedValues::SavedValues(const Run& run, int argument_count)
    : slots_(run.plan->values.size() + run.plan->steps.size()),
      first_block_(argument_count + static_cast<int>(run.plan->graph.outputs.size())) {
  const Plan& plan = *run.plan;
  last_steps_.assign(first_block_, -1);
  std::fill(last_steps_.begin() + plan.graph.inputs, last_steps_.begin() + argument_count, 0);
  for (int value = 0; value < std::ssize(plan.values); ++value) {
    const PlannedValue& planned = plan.values[value];
    if (planned.saved_for < 0 || (value >= plan.graph.inputs && planned.output < 0)) continue;
    slots_[value].position = value < plan.graph.inputs ? value : argument_count + planned.output;
    last_steps_[slots_[value].position] = planned.saved_for;
  }
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    if (step.saved.state_bytes > 0)
      add_to_block(plan.state_of(index), step.saved.state_bytes, index, true);
    const int value = step.outputs[0];
    const int last_step = plan.values[value].saved_for;
    const bool is_given =
        step.placement == Placement::given || step.placement == Placement::concatenation;
    if (last_step < 0 || has_place(value) || !is_given) continue;
    if (!run.shape_of(value)) continue;
    const std::int64_t bytes = bytes_of(run, value);
    if (bytes >= large_bytes && step.saved.recomputes && step.epilogue.operand < 0) {
      slots_[value].is_recomputed = true;
    } else {
      add_to_block(value, bytes, last_step,
                   !block_sizes_.empty() && block_sizes_.back() + bytes < large_bytes);
    }
  }
}

void SavedValues::add_to_block(int value, std::int64_t bytes, int last_step, bool may_share) {
  if (block_sizes_.empty() || !may_share) {
    block_sizes_.push_back(0);
    blocks_.emplace_back();
    last_steps_.push_back(last_step);
  }
  slots_[value] = {static_cast<int>(last_steps_.size()) - 1, block_sizes_.back()};
  block_sizes_.back() += round_up(std::max<std::int64_t>(bytes, 1), saved_alignment);
  last_steps_.back() = std::min(last_steps_.back(), last_step);
}

Tensor SavedValues::room_for(const Run& run, int value, ResultMemory& memory) {
  if (!has_place(value)) {
    add_to_block(value, bytes_of(run, value), run.plan->values[value].saved_for, false);
  }
  const int block = slots_[value].position - first_block_;
  if (blocks_[block].size() == 0)
    blocks_[block] = memory.allocate({block_sizes_[block]}, DType::uint8);
  return view(run, value, blocks_[block]);
}

Tensor SavedValues::find(const Run& run, int value, const OptionalTensors& saved) const {
  const Slot& slot = slots_[value];
  if (!has_place(value)) fail(ErrorKind::value, "an op's gradient reads what it did not save");
  Tensor tensor = saved.at(slot.position).value_or(Tensor());
  if (slot.offset < 0) return tensor;
  if (tensor.dtype() != DType::uint8 || !tensor.is_contiguous() ||
      tensor.size() != block_sizes_[slot.position - first_block_]) {
    fail(ErrorKind::value, "a tensor that was saved for the backward pass has changed");
  }
  return view(run, value, tensor);
}

Tensor SavedValues::view(const Run& run, int value, const Tensor& block) const {
  const int step = value - run.plan->state_of(0);
  const bool is_state = step >= 0;
  const Shape shape =
      is_state ? Shape{run.plan->steps[step].saved.state_bytes} : *run.shape_of(value);
  return Tensor::wrap(static_cast<char*>(block.data()) + slots_[value].offset, shape,
                      row_major_strides(shape), is_state ? DType::uint8 : run.dtype_of(value),
                      block.device());
}

}  // namespace pumice::detail::graph
