#include "core/jobs/matmul.hpp"

#include <array>
#include <utility>

#include <pumice/kernel/walk.hpp>
#include <pumice/ops/matmul.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "ops/batch.hpp"

namespace pumice {
namespace {

using namespace detail;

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

/// `input` in a dtype and layout that the kernels take.
Tensor prepared(Tensor input, DType dtype) {
  // A repeated matrix is converted once.
  for (int axis = 0; axis < input.ndim() - 2; ++axis) {
    if (input.strides()[axis] == 0) input = slice(input, axis, 0, 1);
  }
  input = input.astype(dtype);
  if (!suits_kernels(input)) input = input.copy();
  return input;
}

/// A view of the first element of each matrix.
Tensor first_elements(const Tensor& a) {
  return TensorAccess::view(a, batch_shape(a), {a.strides().begin(), a.strides().end() - 2});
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

/// Merges the batch axes as far as the strides allow, then submits one job for the longest axis at
/// each position on the others. `batches` holds the first elements of `out`, `a` and `b`.
void submit_batches(const Stream& stream, MatmulJob job, const std::array<Tensor, 3>& batches) {
  const std::array operands{&job.out, &job.a, &job.b};
  Walk<3> walk = make_walk<3>({&batches[0], &batches[1], &batches[2]}, WalkOrder::row_major);
  int longest = 0;
  for (int axis = 1; axis < walk.ndim; ++axis) {
    if (walk.shape[axis] >= walk.shape[longest]) longest = axis;
  }
  job.batch = std::exchange(walk.shape[longest], 1);
  const std::int64_t jobs = walk.count / job.batch;
  for (int i = 0; i < 3 && job.batch > 1; ++i) {
    operands[i]->batch_stride = walk.strides[i][longest] / itemsize(job.dtype);
  }
  fold_batch_into_rows(job);
  if (jobs == 1) return submit(stream, job);
  const Locator<3> locator(walk);
  for (std::int64_t position = 0; position < jobs; ++position) {
    for (int i = 0; i < 3; ++i) operands[i]->data = walk.data[i] + locator.offset(i, position);
    submit(stream, job);
  }
}

/// `out = alpha * left @ right + beta * out`, for batches of matrices. `out` must suit the kernels.
void multiply_into(const char* op, Tensor out, const Tensor& left, const Tensor& right,
                   Scalar alpha, Scalar beta, const MatmulOptions& options) {
  if (out.size() == 0) return;
  Tensor a = prepared(left, out.dtype());
  Tensor b = prepared(right, out.dtype());
  if (!has_dense_rows(matrices_of(out), out.shape(-1))) {
    std::swap(a, b);
    for (Tensor* operand : {&a, &b, &out}) *operand = transposed_matrices(*operand);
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
  submit_batches(op_stream(op, a, b, out), job,
                 {first_elements(out), first_elements(a), first_elements(b)});
}

/// `beta * input + alpha * a @ b`. `input` is null for a plain product.
Tensor product(const char* op, const Tensor* input, const Tensor& a, const Tensor& b, Scalar beta,
               Scalar alpha, const Out& out, const MatmulOptions& options) {
  const auto refuse = [&](const char* reason) {
    fail(ErrorKind::value, op, ": cannot multiply ", a.shape(), " by ", b.shape(), "; ", reason);
  };
  if (a.ndim() == 0 || b.ndim() == 0) refuse("each needs an axis, or else use multiply");
  // A vector counts as a matrix with one row or column, and the result lacks that axis.
  const Tensor left = a.ndim() == 1 ? with_unit_axis(a, 0) : a;
  const Tensor right = b.ndim() == 1 ? with_unit_axis(b, 1) : b;
  const auto as_matrices = [&](Tensor result) {
    if (b.ndim() == 1) result = with_unit_axis(result, result.ndim());
    return a.ndim() == 1 ? with_unit_axis(result, result.ndim() - 1) : result;
  };
  if (left.shape(-1) != right.shape(-2)) refuse("the inner sizes must match");
  const std::optional<Shape> batch = common_batch(left, right);
  if (!batch) refuse("the axes before the last two must broadcast");
  Shape shape = *batch;
  if (a.ndim() > 1) shape.push_back(a.shape(-2));
  if (b.ndim() > 1) shape.push_back(b.shape(-1));

  if (input != nullptr && common_shape(input->shape(), shape) != shape) {
    fail(ErrorKind::value, op, ": cannot add ", input->shape(), " to a product of shape ", shape,
         "; it must broadcast to that");
  }
  DType dtype = promote_types(a.dtype(), b.dtype());
  if (input != nullptr) dtype = promote_types(input->dtype(), dtype);
  if (!is_floating(dtype) && (is_floating(alpha.dtype()) || is_floating(beta.dtype()))) {
    fail(ErrorKind::type, op, ": got a float for alpha or beta, but the tensors are ", dtype,
         "; pass integers, or cast the tensors");
  }
  if (out && (out->shape() != shape || out->dtype() != dtype)) {
    fail(out->dtype() != dtype ? ErrorKind::type : ErrorKind::value, op, ": out is ", out->dtype(),
         " ", out->shape(), ", but the result is ", dtype, " ", shape);
  }
  if (out && !out->is_writable()) fail(ErrorKind::value, op, ": out is read-only");

  const bool in_place =
      out && suits_kernels(as_matrices(*out)) && !may_overlap(*out, a) && !may_overlap(*out, b);
  const Tensor result = in_place ? *out : empty(shape, dtype, a.device());
  if (input != nullptr && beta.real() != 0) result.assign(*input);
  multiply_into(op, as_matrices(result), left, right, alpha, beta, options);
  return deliver(result, out);
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const Out& out, const MatmulOptions& options) {
  op_stream("matmul", a, b, out);
  return product("matmul", nullptr, a, b, 0, 1, out, options);
}

Tensor addmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha,
             const Out& out, const MatmulOptions& options) {
  op_stream("addmm", input, a, b, out);
  return product("addmm", &input, a, b, beta, alpha, out, options);
}

}  // namespace pumice
