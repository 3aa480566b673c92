// The parts of the kernel kit that need no template.

#include <pumice/kernel/parallel_for.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "ops/broadcasting.hpp"

namespace pumice::detail {

void align_operands(std::span<IndexedOperand> operands) {
  Shape shape;
  for (const auto& [tensor, dtype, is_output] : operands) {
    if (tensor.dtype() != dtype) {
      fail(ErrorKind::type, "Indexer: got a ", tensor.dtype(), " tensor where the kernel takes ",
           dtype, "; convert it with astype()");
    }
    op_stream("Indexer", operands[0].tensor, tensor);
    shape = broadcast_shapes("Indexer", shape, tensor.shape());
  }
  for (auto& [tensor, dtype, is_output] : operands) {
    if (is_output) check_writable("Indexer", tensor);
    if (is_output && tensor.shape() != shape) {
      fail(ErrorKind::value, "Indexer: got an output of shape ", tensor.shape(), "; expected ",
           shape);
    }
    tensor = broadcast_to(tensor, shape);
  }
}

void prepare_operands(std::span<IndexedOperand> operands) {
  for (IndexedOperand& operand : operands) {
    op_stream("parallel_for", operand.tensor);
    for (const IndexedOperand& other : operands) {
      if (!operand.is_output && other.is_output &&
          must_copy_before_writing(operand.tensor, other.tensor)) {
        operand.tensor = operand.tensor.copy();
      }
    }
  }
}

const Stream& begin_launch(Device device, DeviceKind reach, std::int64_t count,
                           const std::vector<Event>& after) {
  if (count < 0)
    fail(ErrorKind::value, "parallel_for: got a count of ", count, "; expected 0 or more");
  if (!device.is_host() && device.kind() != reach) {
    fail(ErrorKind::device, "parallel_for: this kernel was not compiled for ", device,
         "; build its file with ", device.kind() == DeviceKind::cuda ? "nvcc" : "icpx -fsycl");
  }
  const Stream& stream = current_stream(device);
  for (const Event& event : after) stream.wait(event);
  return stream;
}

}  // namespace pumice::detail
