#pragma once

// Runs ops on PyTorch's tensors, stream and allocator, with no libtorch and no copy.

#include <optional>
#include <utility>
#include <vector>

#include <pumice/memory.hpp>
#include <pumice/program.hpp>
#include <pumice/stream.hpp>

#include "binding.hpp"
#include "torch_scratch.hpp"

namespace pumice::python {

/// Every op runs this way, even a quick one: it may wait for a lock whose holder is allocating, and
/// so needs the GIL.
template <class Action>
auto without_gil(const Action& action) {
  const nb::gil_scoped_release released;
  return action();
}

/// The surroundings of one call from PyTorch. While it lives, ops on its device go to PyTorch's
/// current stream, and on CUDA they take their memory from PyTorch's allocator. It needs the GIL.
class TorchCall final : public detail::ResultMemory {
 public:
  explicit TorchCall(Device device);
  /// On the device of this tensor, which `first()` then views.
  explicit TorchCall(nb::handle tensor);
  ~TorchCall();
  TorchCall(const TorchCall&) = delete;
  TorchCall& operator=(const TorchCall&) = delete;

  const Tensor& first() const { return first_; }
  /// A read-only view that does not keep `tensor` alive.
  static Tensor view(nb::handle tensor);
  static std::optional<Tensor> view_optional(nb::handle tensor_or_none);

  /// A PyTorch tensor that takes over a result's memory. What is read-only, such as a view of an
  /// argument or of a cache, is copied.
  nb::object give(const Tensor& result);

  /// A tensor for an op to fill, which is the quickest kind to give. It needs no GIL.
  Tensor allocate(const Shape& shape, DType dtype) override;
  void expect_results(bool expected) override { is_scratch_ = !expected; }
  /// Allocates one like each of these. Those of one axis may share a block, as that is quicker.
  void replace_with_results(detail::OptionalTensors& tensors);

  /// `without_gil`, for an action whose own tensors will not be given: those are cheaper to make.
  template <class Action>
  auto run(const Action& action) {
    const struct Reset {
      bool& flag;
      ~Reset() { flag = false; }
    } reset{is_scratch_ = true};
    return without_gil(action);
  }

  /// Lets tests take the path for CUDA on any machine, and that for PyTorch before 2.10.
  static void configure(bool allocates_on_cpu, bool uses_exchange_api);

 private:
  TorchCall() = default;
  void enter(Device device);
  std::shared_ptr<void> allocate_bytes(std::size_t bytes);
  /// Views a PyTorch tensor that `give` will return.
  Tensor add_result(nb::object tensor);

  Device device_;
  std::optional<StreamScope> stream_;
  std::optional<AllocatorScope> allocator_;
  /// Each block allocated so far. Its byte tensor is valid only while the block is in use.
  std::vector<std::pair<void*, nb::handle>> blocks_;
  std::vector<std::pair<void*, nb::object>> results_;
  Tensor first_;
  bool is_scratch_ = false;
  TorchScratch* scratch_ = nullptr;
};

}  // namespace pumice::python
