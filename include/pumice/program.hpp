#pragma once

// Private, for the PyTorch front ends: graphs whose parameters come with each run, and gradients.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <pumice/sparse/kernel_map.hpp>
#include <pumice/tensor.hpp>

namespace pumice::detail {

namespace graph {
struct Run;
}

using OptionalTensors = std::vector<std::optional<Tensor>>;

/// Where a run gets the tensors that its caller will keep.
class ResultMemory {
 public:
  /// Contiguous, on the run's device.
  virtual Tensor allocate(const Shape& shape, DType dtype) = 0;
  /// Says whether tensors that ops make for themselves, from now on, may become results too.
  virtual void expect_results(bool expected) = 0;

 protected:
  ~ResultMemory() = default;
};

/// What a forward pass leaves for the backward one, apart from tensors. The caller keeps those, as
/// a list of "saved" ones: the run's arguments, then its outputs, then its blocks.
class PUMICE_API Tape {
 public:
  explicit Tape(std::shared_ptr<graph::Run> run) : run_(std::move(run)) {}

  /// Whether the backward pass reads the saved tensor at this position. If not, it may be absent.
  bool reads(int position) const;
  int input_count() const;

  /// Fills those of `parameter_gradients` that are there, and returns the wanted gradients of the
  /// inputs, where they have any. It calls `release` with the position of each saved output
  /// and block, once that has served.
  OptionalTensors backward(const OptionalTensors& output_gradients, const OptionalTensors& saved,
                           const std::vector<bool>& wanted,
                           const OptionalTensors& parameter_gradients, ResultMemory& memory,
                           const std::function<void(std::size_t)>& release) const;

 private:
  std::shared_ptr<graph::Run> run_;
};

/// A live graph. It is checked and planned once for each set of input channels. Any thread may run
/// it.
class PUMICE_API Program {
 public:
  /// Takes JSON with the keys "graph" (as in a model file), "dims" (0 for any), "inputs" (a
  /// `[name, rows, grid]` for each, where rows are "voxels", "batches", "dense" or "points", and
  /// the grid is the position of the first input on the same rows) and "parameters" (a
  /// `[name, shape]` for each).
  explicit Program(std::string_view description);

  struct Arguments {
    /// The inputs, then the parameters. An input may be absent if only its voxels are used, or if
    /// its op takes an empty tensor for none.
    OptionalTensors tensors;
    /// One for each input, which is set if that is on voxels.
    std::vector<std::optional<sparse::Coordinates>> voxels;
    std::optional<std::int64_t> batches;
    /// Whether weights narrower than float64 take the features' dtype, as under autocast.
    bool casts_weights = false;
    bool needs_tape = false;
  };

  struct Results {
    std::vector<Tensor> outputs;
    /// For each node that makes new voxels, in order, those voxels.
    std::vector<sparse::Coordinates> voxels;
    std::optional<Tape> tape;
    /// Bytes that hold the values which the tape reads.
    std::vector<Tensor> blocks;
  };

  Results forward(const Arguments& arguments, ResultMemory& memory) const;

 private:
  class Variants;
  std::shared_ptr<Variants> variants_;
};

struct NewVoxels {
  sparse::Window window;
  bool is_transposed = false;
  bool by_cells = false;
  bool first_axis_fastest = false;
};

/// The outputs of a layer, ahead of its run. Its map is then cached. Waits once, for the row count.
PUMICE_API sparse::Coordinates new_voxels(const sparse::Coordinates& inputs, const NewVoxels& how);

// These two do not wait. They are exact for voxels that a caller listed.
PUMICE_API bool may_repeat(const sparse::Coordinates& voxels);
/// A number above every batch.
PUMICE_API std::int64_t batch_limit(const sparse::Coordinates& voxels);

}  // namespace pumice::detail
