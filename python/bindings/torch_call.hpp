#pragma once

// Runs ops on PyTorch's tensors, stream and allocator, with no libtorch and no copy.

#include <optional>
#include <utility>
#include <vector>

#include <pumice/memory.hpp>
#include <pumice/stream.hpp>

#include "binding.hpp"

namespace pumice::python {

/// The surroundings of one call from PyTorch. While it lives, ops on its device go to PyTorch's
/// current stream, and on CUDA they take their memory from PyTorch's allocator. It needs the GIL.
class TorchCall {
 public:
  explicit TorchCall(Device device);
  /// On the device of this tensor, which `first()` then views.
  explicit TorchCall(nb::handle tensor);

  const Tensor& first() const { return first_; }
  /// A read-only view that does not keep `tensor` alive.
  static Tensor view(nb::handle tensor);
  static std::optional<Tensor> view_optional(nb::handle tensor_or_none);

  /// A PyTorch tensor that takes over a result's memory. What is read-only, such as a view of an
  /// argument or of a cache, is copied.
  nb::object give(const Tensor& result);

  /// `give(compute(out))`, but quicker on CUDA: there `out` is a new tensor of this shape, like
  /// `like`, which `compute` must fill. Elsewhere it is empty. `compute` runs without the GIL.
  template <class Compute>
  nb::object give_computed(nb::handle like, const Shape& shape, DType dtype,
                           const Compute& compute) {
    std::optional<Tensor> out;
    nb::object given;
    if (allocator_) given = make_result(like, shape, dtype, out);
    Tensor result;
    {
      const nb::gil_scoped_release released;
      result = compute(out);
    }
    return out ? given : give(result);
  }

  /// Lets tests take the path for CUDA on a machine without it.
  static void use_torch_allocator_on_cpu(bool is_on);

 private:
  void enter(Device device);
  std::shared_ptr<void> allocate(std::size_t bytes);
  nb::object make_result(nb::handle like, const Shape& shape, DType dtype,
                         std::optional<Tensor>& view);

  Device device_;
  std::optional<StreamScope> stream_;
  std::optional<AllocatorScope> allocator_;
  /// Each block allocated so far. Its byte tensor is valid only while the block is in use.
  std::vector<std::pair<void*, nb::handle>> blocks_;
  Tensor first_;
};

/// Every op runs this way, even a quick one: it may wait for a lock whose holder is allocating, and
/// so needs the GIL.
template <class Action>
auto without_gil(const Action& action) {
  const nb::gil_scoped_release released;
  return action();
}

}  // namespace pumice::python
