#include "core/jobs/matmul.hpp"

#include <array>
#include <vector>

#include <pumice/ops/matmul.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "ops/batch.hpp"

namespace pumice {
namespace {

using detail::fail;
using detail::MatmulJob;
using detail::Matrices;

/// The strides of the last two axes. An axis of size 1 gets the stride that suits BLAS.
Matrices matrices_of(const Tensor& tensor) {
  const int last = tensor.ndim() - 1;
  const std::int64_t rows = tensor.shape(-2);
  const std::int64_t columns = tensor.shape(-1);
  Matrices matrices{tensor.data(), 0, tensor.strides()[last - 1], tensor.strides()[last]};
  if (columns == 1) matrices.column_stride = 1;
  if (rows == 1) matrices.row_stride = matrices.column_stride == 1 ? columns : 1;
  return matrices;
}

bool has_dense_rows(const Matrices& matrices, std::int64_t columns) {
  return matrices.column_stride == 1 && matrices.row_stride >= columns;
}

bool suits_kernels(const Tensor& tensor) {
  const Matrices matrices = matrices_of(tensor);
  return !is_floating(tensor.dtype()) || has_dense_rows(matrices, tensor.shape(-1)) ||
         has_dense_rows(matrices.transposed(), tensor.shape(-2));
}

/// `input` over the whole batch, in a dtype and layout that the kernels take.
Tensor prepared(Tensor input, DType dtype, const Shape& batch) {
  // A repeated matrix is converted once.
  for (int axis = 0; axis < input.ndim() - 2; ++axis) {
    if (input.strides()[axis] == 0) input = slice(input, axis, 0, 1);
  }
  input = input.astype(dtype);
  if (!suits_kernels(input)) input = input.copy();
  return broadcast_to(input, detail::joined(batch, {input.shape(-2), input.shape(-1)}));
}

struct BatchAxis {
  std::int64_t size;
  std::array<std::int64_t, 3> strides;  ///< Of a, b and out.
};

/// As few axes as the strides allow, with the longest last.
std::vector<BatchAxis> merged_batch_axes(const Tensor& a, const Tensor& b, const Tensor& out) {
  std::vector<BatchAxis> axes;
  for (int axis = 0; axis < out.ndim() - 2; ++axis) {
    BatchAxis next{out.shape(axis), {a.strides()[axis], b.strides()[axis], out.strides()[axis]}};
    if (next.size == 1) continue;
    const auto spans_next = [&](std::int64_t outer, std::int64_t inner) {
      return outer == inner * next.size;
    };
    if (!axes.empty() && std::ranges::equal(axes.back().strides, next.strides, spans_next)) {
      next.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(next);
  }
  if (axes.empty()) axes.push_back({1, {}});
  std::iter_swap(std::ranges::max_element(axes, {}, &BatchAxis::size), axes.end() - 1);
  return axes;
}

/// Turns many products with one right side into one tall product, where the rows line up.
void fold_batch_into_rows(MatmulJob& job) {
  const auto lines_up = [&](const Matrices& matrices, std::int64_t columns) {
    return job.rows == 1 ? matrices.column_stride == 1 && matrices.batch_stride >= columns
                         : has_dense_rows(matrices, columns) &&
                               matrices.batch_stride == job.rows * matrices.row_stride;
  };
  if (job.batch == 1 || job.b.batch_stride != 0) return;
  if (!lines_up(job.a, job.depth) || !lines_up(job.out, job.columns)) return;
  job.a.row_stride = job.a.batch_stride / job.rows;
  job.out.row_stride = job.out.batch_stride / job.rows;
  job.rows *= job.batch;
  job.batch = 1;
}

/// Submits a job for each position on all batch axes but the last.
void submit_batches(const Stream& stream, MatmulJob job, const std::vector<BatchAxis>& axes,
                    std::size_t axis = 0) {
  const std::array operands{&job.a, &job.b, &job.out};
  if (axis + 1 == axes.size()) {
    job.batch = axes[axis].size;
    for (int i = 0; i < 3; ++i) operands[i]->batch_stride = axes[axis].strides[i];
    fold_batch_into_rows(job);
    detail::submit(stream, job);
    return;
  }
  for (std::int64_t position = 0; position < axes[axis].size; ++position) {
    submit_batches(stream, job, axes, axis + 1);
    for (int i = 0; i < 3; ++i) {
      operands[i]->data =
          static_cast<char*>(operands[i]->data) + axes[axis].strides[i] * itemsize(job.dtype);
    }
  }
}

/// The operands of a product, checked, and with vectors made matrices.
class Factors {
 public:
  Factors(const char* op, const Tensor& a, const Tensor& b)
      : op_(op), a_is_vector_(a.ndim() == 1), b_is_vector_(b.ndim() == 1) {
    const auto refuse = [&](const char* reason) {
      fail(ErrorKind::value, op, ": cannot multiply ", a.shape(), " by ", b.shape(), "; ", reason);
    };
    if (a.ndim() == 0 || b.ndim() == 0) refuse("each needs an axis, or else use multiply");
    a_ = a_is_vector_ ? detail::with_unit_axis(a, 0) : a;
    b_ = b_is_vector_ ? detail::with_unit_axis(b, 1) : b;
    if (a_.shape(-1) != b_.shape(-2)) refuse("the inner sizes must match");
    const std::optional<Shape> batch = detail::common_batch(a_, b_);
    if (!batch) refuse("the axes before the last two must broadcast");
    batch_ = shape_ = *batch;
    if (!a_is_vector_) shape_.push_back(a_.shape(-2));
    if (!b_is_vector_) shape_.push_back(b_.shape(-1));
  }

  const Shape& shape() const { return shape_; }

  /// `out` if the kernels can write straight to it, and else a new tensor.
  Tensor target(const Out& out, DType dtype) const {
    if (!out) return empty(shape_, dtype, a_.device());
    if (out->shape() != shape_ || out->dtype() != dtype) {
      fail(out->dtype() != dtype ? ErrorKind::type : ErrorKind::value, op_, ": out is ",
           out->dtype(), " ", out->shape(), ", but the result is ", dtype, " ", shape_);
    }
    if (!out->is_writable()) fail(ErrorKind::value, op_, ": out is read-only");
    const bool direct = suits_kernels(as_matrices(*out)) && !detail::may_overlap(*out, a_) &&
                        !detail::may_overlap(*out, b_);
    return direct ? *out : empty(shape_, dtype, a_.device());
  }

  void multiply_into(const Tensor& target, Scalar alpha, Scalar beta,
                     const MatmulOptions& options) const {
    if (target.size() == 0) return;
    Tensor out = as_matrices(target);
    Tensor a = prepared(a_, out.dtype(), batch_);
    Tensor b = prepared(b_, out.dtype(), batch_);
    if (!has_dense_rows(matrices_of(out), out.shape(-1))) {
      std::swap(a, b);
      for (Tensor* operand : {&a, &b, &out}) *operand = detail::transposed_matrices(*operand);
    }
    const MatmulJob job{.dtype = out.dtype(),
                        .batch = 1,
                        .rows = out.shape(-2),
                        .columns = out.shape(-1),
                        .depth = a.shape(-1),
                        .a = matrices_of(a),
                        .b = matrices_of(b),
                        .out = matrices_of(out),
                        .alpha = alpha,
                        .beta = beta,
                        .allow_tf32 = options.allow_tf32};
    submit_batches(detail::op_stream(op_, a, b, out), job, merged_batch_axes(a, b, out));
  }

 private:
  Tensor as_matrices(Tensor result) const {
    if (b_is_vector_) result = detail::with_unit_axis(result, result.ndim());
    return a_is_vector_ ? detail::with_unit_axis(result, result.ndim() - 1) : result;
  }

  const char* op_;
  bool a_is_vector_;
  bool b_is_vector_;
  Tensor a_;
  Tensor b_;
  Shape batch_;
  Shape shape_;
};

Tensor delivered(const Tensor& result, const Out& out) {
  if (out && out->data() != result.data()) out->assign(result);
  return out.value_or(result);
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](std::int64_t size, std::int64_t goal) { return size == 1 || size == goal; });
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const Out& out, const MatmulOptions& options) {
  detail::op_stream("matmul", a, b, out);
  const Factors factors("matmul", a, b);
  const Tensor result = factors.target(out, promote_types(a.dtype(), b.dtype()));
  factors.multiply_into(result, 1, 0, options);
  return delivered(result, out);
}

Tensor addmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha,
             const Out& out, const MatmulOptions& options) {
  detail::op_stream("addmm", input, a, b, out);
  const Factors factors("addmm", a, b);
  if (!broadcasts_to(input.shape(), factors.shape())) {
    fail(ErrorKind::value, "addmm: cannot add ", input.shape(), " to a product of shape ",
         factors.shape(), "; it must broadcast to that");
  }
  const DType dtype = promote_types(input.dtype(), promote_types(a.dtype(), b.dtype()));
  if (!is_floating(dtype) && (is_floating(alpha.dtype()) || is_floating(beta.dtype()))) {
    fail(ErrorKind::type, "addmm: got a float for alpha or beta, but the tensors are ", dtype,
         "; pass integers, or cast the tensors");
  }
  const Tensor result = factors.target(out, dtype);
  const bool in_place = input.data() == result.data() && input.dtype() == dtype &&
                        input.shape() == result.shape() && input.strides() == result.strides();
  if (beta.real() != 0 && !in_place) result.assign(input);
  factors.multiply_into(result, alpha, beta, options);
  return delivered(result, out);
}

}  // namespace pumice
