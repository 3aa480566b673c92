#include <pumice/ops/creation.hpp>

#include <algorithm>
#include <cmath>

#include <pumice/ops/elementwise.hpp>
#include <pumice/views.hpp>

#include "core/jobs/copy.hpp"
#include "core/jobs/indexing.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "ops/batch.hpp"
#include "ops/scalars.hpp"

namespace pumice {
namespace {

using namespace detail;

Tensor sequence(std::int64_t count, std::uint64_t start, std::uint64_t step, DType dtype,
                Device device) {
  Tensor values = empty({count}, dtype, device);
  const Sequence job{static_cast<std::uint64_t*>(values.data()), count, start, step};
  if (count > 0) submit(current_stream(device), IndexingJob{job});
  return values;
}

/// `start + i * step`, in the widest float that the device has.
Tensor real_sequence(std::int64_t count, double start, double step, Device device) {
  const DType dtype = device_info(device).has_float64 ? DType::float64 : DType::float32;
  const Tensor values = sequence(count, 0, 1, DType::int64, device).astype(dtype);
  return add(multiply(values, step, values), start, values);
}

std::int64_t range_length(long double steps) {
  if (!(steps < 0x1p59L)) {
    fail(ErrorKind::value, "arange: the range has ", steps, " elements; the limit is 2^59");
  }
  return steps > 0 ? static_cast<std::int64_t>(steps) : 0;
}

enum class Triangles : std::uint8_t { upper, lower, both };

std::pair<Tensor, Tensor> split(std::string_view op, const Tensor& a, std::int64_t k,
                                Triangles wanted) {
  if (a.ndim() < 2)
    fail(ErrorKind::value, op, ": got shape ", a.shape(), "; expected 2 axes or more");
  const Tensor dense = a.contiguous();
  const Stream& stream = op_stream(op, dense);
  const Tensor upper =
      wanted != Triangles::lower ? empty(a.shape(), a.dtype(), a.device()) : Tensor();
  const Tensor lower =
      wanted != Triangles::upper ? empty(a.shape(), a.dtype(), a.device()) : Tensor();
  if (a.size() == 0) return {upper, lower};
  const std::int64_t rows = a.shape(-2);
  const std::int64_t columns = a.shape(-1);
  // The lower triangle with its diagonal is all that lies below the next one.
  const std::int64_t shift = wanted == Triangles::lower ? 1 : 0;
  submit(stream,
         TriangleJob{.source = dense.data(),
                     .upper = upper.data(),
                     .lower = lower.data(),
                     .element_bytes = itemsize(a.dtype()),
                     .matrices = a.size() / (rows * columns),
                     .rows = rows,
                     .columns = columns,
                     .diagonal = std::clamp(k, -rows - shift, columns - shift) + shift,
                     .diagonal_bits = element_bits(op, wanted == Triangles::both, a.dtype())});
  return {upper, lower};
}

Tensor join(std::string_view op, const std::vector<Tensor>& tensors, int axis) {
  const Tensor& first = tensors[0];
  Shape shape = first.shape();
  shape[axis] = 0;
  DType dtype = first.dtype();
  for (const Tensor& part : tensors) {
    op_stream(op, first, part);
    Shape expected = first.shape();
    if (part.ndim() == first.ndim()) expected[axis] = part.shape()[axis];
    if (part.shape() != expected) {
      fail(ErrorKind::value, op, ": cannot join ", first.shape(), " and ", part.shape(),
           " along axis ", axis, "; the other sizes must match");
    }
    shape[axis] += part.shape()[axis];
    checked_count(shape);
    dtype = promote_types(dtype, part.dtype());
  }
  Tensor whole = empty(shape, dtype, first.device());
  std::int64_t start = 0;
  for (const Tensor& part : tensors) {
    slice(whole, axis, start, start + part.shape()[axis]).assign(part);
    start += part.shape()[axis];
  }
  return whole;
}

}  // namespace

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device) {
  const std::uint64_t bits = element_bits("full", value, dtype);
  if (bits == 0) return zeros(shape, dtype, device);
  Tensor tensor = empty(shape, dtype, device);
  if (tensor.size() > 0) submit(current_stream(device), FillJob{tensor, bits});
  return tensor;
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
  return full(shape, 1, dtype, device);
}

Tensor eye(std::int64_t rows, std::int64_t columns, std::int64_t k, DType dtype, Device device) {
  Tensor matrix = zeros({rows, columns}, dtype, device);
  if (matrix.size() == 0 || k <= -rows || k >= columns) return matrix;
  const std::int64_t length = k < 0 ? std::min(rows + k, columns) : std::min(rows, columns - k);
  const Tensor diagonal =
      TensorAccess::view(matrix, {length}, {columns + 1}, k < 0 ? -k * columns : k);
  submit(current_stream(device), FillJob{diagonal, element_bits("eye", 1, dtype)});
  return matrix;
}

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device) {
  if (step.real() == 0) fail(ErrorKind::value, "arange: the step cannot be 0");
  const auto any_is = [&](DType wanted) {
    return start.dtype() == wanted || stop.dtype() == wanted || step.dtype() == wanted;
  };
  if (any_is(DType::float64)) {
    const std::int64_t count = range_length(std::ceil((stop.real() - start.real()) / step.real()));
    return real_sequence(count, start.real(), step.real(), device)
        .astype(dtype.value_or(DType::float64));
  }
  const __int128_t stride = exact_value(step);
  const __int128_t reach = exact_value(stop) - exact_value(start) + stride + (stride < 0 ? 1 : -1);
  const __int128_t steps = reach / stride;
  const std::int64_t count = range_length(static_cast<long double>(steps));
  const __int128_t last = exact_value(start) + std::max<std::int64_t>(count - 1, 0) * stride;
  const bool past_int64 = std::max(exact_value(start), last) > INT64_MAX;
  if (past_int64 && std::min(exact_value(start), last) < 0) {
    fail(ErrorKind::value, "arange: the range fits neither int64 nor uint64; give floats");
  }
  const DType exact = past_int64 ? DType::uint64 : DType::int64;
  return sequence(count, start.bits(), step.bits(), exact, device).astype(dtype.value_or(exact));
}

Tensor linspace(double start, double stop, std::int64_t count, DType dtype, Device device) {
  if (count < 0) fail(ErrorKind::value, "linspace: got a count of ", count, "; expected 0 or more");
  const double step = count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0;
  const Tensor values = real_sequence(count, start, step, device);
  if (count > 1) select(values, 0, -1).assign(full({}, stop, values.dtype(), device));
  return (is_integer(dtype) ? floor(values, values) : values).astype(dtype);
}

Tensor concatenate(const std::vector<Tensor>& tensors, int axis) {
  if (tensors.empty()) fail(ErrorKind::value, "concatenate: got no tensors; expected at least one");
  return join("concatenate", tensors, normalize_axis("concatenate", axis, tensors[0].ndim()));
}

Tensor stack(const std::vector<Tensor>& tensors, int axis) {
  if (tensors.empty()) fail(ErrorKind::value, "stack: got no tensors; expected at least one");
  axis = normalize_axis("stack", axis, tensors[0].ndim() + 1);
  std::vector<Tensor> layers;
  layers.reserve(tensors.size());
  for (const Tensor& part : tensors) {
    if (part.shape() != tensors[0].shape()) {
      fail(ErrorKind::value, "stack: got shapes ", tensors[0].shape(), " and ", part.shape(),
           "; they must be equal");
    }
    layers.push_back(with_unit_axis(part, axis));
  }
  return join("stack", layers, axis);
}

Tensor triu(const Tensor& a, std::int64_t k) { return split("triu", a, k, Triangles::upper).first; }

Tensor tril(const Tensor& a, std::int64_t k) {
  return split("tril", a, k, Triangles::lower).second;
}

std::pair<Tensor, Tensor> triul(const Tensor& a, std::int64_t k) {
  return split("triul", a, k, Triangles::both);
}

}  // namespace pumice
