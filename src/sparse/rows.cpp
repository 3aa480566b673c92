#include "sparse/rows.hpp"

#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "sparse/cells.hpp"

namespace pumice::detail {

bool has_aligned_rows(const Tensor& features, int multiple) {
  const auto address = reinterpret_cast<std::uintptr_t>(features.data());
  return has_dense_rows(features) && features.strides()[0] % multiple == 0 &&
         std::abs(features.strides()[0]) < (1 << 28) &&
         address % (multiple * itemsize(features.dtype())) == 0;
}

Tensor in_whole_vectors(const Tensor& features, int multiple) {
  const std::int64_t channels = features.shape()[1];
  if (channels % multiple == 0) {
    return has_aligned_rows(features, multiple) ? features : features.copy();
  }
  Tensor padded = zeros({features.shape()[0], round_up(channels, multiple)}, features.dtype(),
                        features.device());
  slice(padded, 1, 0, channels).assign(features);
  return padded;
}

void check_features(std::string_view op, const char* name, const Tensor& features,
                    std::int64_t rows) {
  if (!is_floating(features.dtype())) {
    fail(ErrorKind::type, op, ": got ", features.dtype(), " ", name, "; expected floats");
  }
  const Shape& shape = features.shape();
  if (shape.size() != 2 || shape[0] > max_rows || shape[1] > max_channels) {
    fail(ErrorKind::value, op, ": got ", name, " of shape ", shape,
         "; expected [rows, channels], up to [", max_rows, ", ", max_channels, "]");
  }
  if (rows >= 0 && shape[0] != rows) {
    fail(ErrorKind::value, op, ": got ", shape[0], " rows of ", name, "; expected ", rows);
  }
}

void check_tensor(std::string_view op, const char* name, const Tensor& tensor, const Shape& shape,
                  DType dtype) {
  if (tensor.shape() != shape) {
    fail(ErrorKind::value, op, ": ", name, " has the shape ", tensor.shape(), "; expected ", shape);
  }
  if (tensor.dtype() != dtype) {
    fail(ErrorKind::type, op, ": ", name, " is ", tensor.dtype(), "; expected ", dtype);
  }
}

}  // namespace pumice::detail
