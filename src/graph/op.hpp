#pragma once

// What a graph op is. docs/extending.md shows how to add one.

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <pumice/tensor.hpp>

#include "core/jobs/channels.hpp"

namespace pumice::detail::graph {

class BackwardCall;
class ForwardCall;
class NodeReader;

/// The inputs that one output row depends on.
enum class Reach : std::uint8_t {
  row,     ///< Those at the same voxel.
  window,  ///< Those that the node's kernel map links to it.
  cloud,   ///< Any, so that the op cannot run in tiles.
};

/// Where an op's first output lives.
enum class Placement : std::uint8_t {
  own,           ///< In a tensor that the op makes.
  given,         ///< In a tensor that the executor gives it, whose rows may be strided.
  view,          ///< In its first input's memory.
  concatenation  ///< As `given`, and its inputs may already be in their columns of it.
};

/// What a kernel does to its result before it stores it: `activation(x * scale + bias + operand)`.
/// Each part is optional.
struct Epilogue {
  /// One for each channel, in full precision, or none.
  std::vector<double> scale{};
  std::vector<double> bias{};
  /// The value to add, or -1 for none.
  int operand = -1;
  /// Whether the operand is a factor instead. It may then have a single channel.
  bool multiplies = false;
  Activation activation{};

  bool activates() const { return activation.kind != Activation::Kind::none; }
  /// Whether it has no parts but those that can be trained.
  bool is_sum_and_relu() const {
    return scale.empty() && !multiplies &&
           (!activates() || activation.kind == Activation::Kind::relu);
  }
};

/// What the forward pass must keep for an op's backward pass.
struct Saved {
  /// Positions among the op's own.
  std::vector<int> inputs{};
  std::vector<int> outputs{};
  /// The size of `Call::state()`.
  std::int64_t state_bytes = 0;
  /// Whether `Op::recompute` can stand in for keeping a large output.
  bool recomputes = false;
};

/// One node's computation. The constructor takes a NodeReader, from which it reads the node's
/// attributes and parameters, and to which it declares its outputs' types. An op never changes
/// afterwards, so any number of runs may share it.
class Op {
 public:
  virtual ~Op() = default;

  virtual Reach reach() const = 0;
  virtual Placement placement() const = 0;
  virtual void forward(ForwardCall& call) const = 0;

  // Training. By default an op has no gradient, and asking for one is an error.
  virtual Saved saved() const { return {}; }
  virtual void backward(BackwardCall& call) const;
  /// The first output once more, bit for bit, from what was saved.
  virtual Tensor recompute(BackwardCall& call) const;

  // Fusion. By default an op neither has an epilogue nor can be part of one.
  /// The part of the op's own work that its epilogue does.
  virtual Epilogue own_epilogue() const { return {}; }
  /// Whether `forward` can apply this epilogue.
  virtual bool accepts(const Epilogue& /*epilogue*/) const { return false; }
  /// Adds the op to the epilogue that gives its input at this position, if it can be part of it.
  virtual bool join(Epilogue& /*epilogue*/, int /*position*/) const { return false; }

  /// Whatever the op makes of its stored parameters, once for each plan. Every run gets it as
  /// `Call::prepared()`.
  virtual std::any prepare(Device /*device*/, DType /*dtype*/) const { return {}; }
};

/// How a node's "op" becomes an Op.
struct OpDefinition {
  static constexpr int any_count = -1;

  std::string_view name;
  /// How many inputs it takes.
  int inputs;
  std::function<std::unique_ptr<const Op>(NodeReader&)> make;
  /// False for an op that only PyTorch's layers use.
  bool is_in_files = true;
};

/// Makes `Class(reader, arguments...)`.
template <class Class, class... Arguments>
auto make_op(Arguments... arguments) {
  return [=](NodeReader& reader) { return std::make_unique<const Class>(reader, arguments...); };
}

/// A static one of these, in each file of ops, makes them known.
struct OpFamily {
  OpFamily(std::initializer_list<OpDefinition> definitions);
};

/// Null if no family has the name.
const OpDefinition* find_op(std::string_view name);

}  // namespace pumice::detail::graph
