#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <type_traits>

#include <pumice/export.hpp>
#include <pumice/tensor.hpp>

namespace pumice {
namespace detail {

struct IndexedOperand {
  Tensor tensor;
  DType dtype;
  bool is_output;
};

/// Checks the operands and broadcasts them to one shape.
PUMICE_API void align_operands(std::span<IndexedOperand> operands);
/// Records their use on the current stream, and copies each input that an output could overwrite.
PUMICE_API void prepare_operands(std::span<IndexedOperand> operands);

template <class Element>
using TensorOf = Tensor;

}  // namespace detail

namespace kernel {

/// A position in an Indexer's shape, counted in row-major order whatever the strides. A functor
/// gets it by taking one before its elements.
struct LinearIndex {
  std::int64_t value;
};

/// Tensors on one device whose elements a kernel visits together, with any strides. A `const` type
/// marks an input: `Indexer<const float, const float, float>(a, b, out)`.
///
/// Inputs are broadcast, and may overlap the outputs. Outputs must have the full shape, and share
/// no element with each other. A tensor of another dtype than its type is an error.
template <class... Elements>
class Indexer {
 public:
  explicit Indexer(const detail::TensorOf<Elements>&... tensors)
      : operands_{{{tensors, dtype_of<Elements>(), !std::is_const_v<Elements>}...}} {
    detail::align_operands(operands_);
  }

  const Shape& shape() const { return operands_[0].tensor.shape(); }
  Device device() const { return operands_[0].tensor.device(); }

 private:
  using Operands = std::array<detail::IndexedOperand, sizeof...(Elements)>;
  friend Operands operands_of(const Indexer& indexer) { return indexer.operands_; }

  Operands operands_;
};

}  // namespace kernel
}  // namespace pumice
