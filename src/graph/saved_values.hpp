#pragma once

#include <cstdint>
#include <vector>

#include <pumice/program.hpp>

namespace pumice::detail::graph {

/// Where, among a tape's saved tensors, each value and each step's state is. Those made inside the
/// run are packed into few blocks, since each tensor that PyTorch makes, saves and frees costs more
/// than a launch.
class SavedValues {
 public:
  SavedValues(const Run& run, int argument_count);

  /// The earliest step that reads each saved tensor, or -1 if none does.
  const std::vector<int>& last_steps() const { return last_steps_; }
  /// Whether the value is made again, by its step's op, rather than kept.
  bool is_recomputed(int value) const { return slots_[value].is_recomputed; }
  bool has_place(int value) const { return slots_[value].position >= 0; }

  /// In the forward pass: where to write a value that has a place, or a block of its own for one
  /// whose shape was not known in time.
  Tensor room_for(const Run& run, int value, ResultMemory& memory);
  std::vector<Tensor> take_blocks() { return std::move(blocks_); }
  /// In the backward pass. The result does not keep its block alive.
  Tensor find(const Run& run, int value, const OptionalTensors& saved) const;

 private:
  struct Slot {
    int position = -1;
    /// Into a block, or -1 for a whole tensor.
    std::int64_t offset = -1;
    bool is_recomputed = false;
  };

  void add_to_block(int value, std::int64_t bytes, int last_step, bool may_share);
  Tensor view(const Run& run, int value, const Tensor& block) const;

  std::vector<Slot> slots_;
  std::vector<int> last_steps_;
  /// The position of the first block.
  int first_block_;
  std::vector<std::int64_t> block_sizes_;
  std::vector<Tensor> blocks_;
};

}  // namespace pumice::detail::graph
