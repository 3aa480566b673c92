#pragma once

#include <optional>
#include <string_view>

#include <pumice/tensor.hpp>

#include "core/backend.hpp"
#include "core/fail.hpp"

namespace pumice::detail {

inline void use_on(std::string_view op, const Stream& stream, const Tensor& tensor) {
  if (tensor.device() != stream.device()) {
    fail(ErrorKind::value, op, ": got tensors on ", stream.device(), " and on ", tensor.device(),
         "; move one with to()");
  }
  tensor.record_use(stream);
}

inline void use_on(std::string_view op, const Stream& stream, const std::optional<Tensor>& tensor) {
  if (tensor) use_on(op, stream, *tensor);
}

/// Every op starts here: checks that the operands share a device, records their use, and returns
/// the stream to submit to.
template <class... Rest>
const Stream& op_stream([[maybe_unused]] std::string_view op, const Tensor& first,
                        const Rest&... rest) {
  const Stream& stream = current_stream(first.device());
  first.record_use(stream);
  (use_on(op, stream, rest), ...);
  return stream;
}

}  // namespace pumice::detail
