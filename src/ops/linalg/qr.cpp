#include <pumice/linalg.hpp>
#include <pumice/ops/creation.hpp>
#include <pumice/views.hpp>

#include "ops/linalg/operands.hpp"

namespace pumice::linalg {

using namespace detail;

Qr qr(const Tensor& a, bool complete) {
  check_matrices("qr", a);
  const DType dtype = solver_dtype("qr", a);
  const Shape batch = batch_shape(a);
  const std::int64_t rows = a.shape(-2);
  const std::int64_t reflections = std::min(rows, a.shape(-1));
  const std::int64_t vectors = complete ? rows : reflections;
  const Tensor q = empty_column_major(batch, rows, vectors, dtype, a.device());
  const Tensor matrices = column_major_copy(a, batch, dtype);
  if (a.size() > 0) {
    const Tensor weights = empty(joined(batch, {reflections}), dtype, a.device());
    submit_step(matrices, FactorQr{batch_of(matrices), weights.data(), batch_of(q)});
  } else if (q.size() > 0) {
    q.assign(eye(rows, rows, 0, dtype, a.device()));
  }
  return {q.contiguous(), triu(slice(matrices, -2, 0, vectors))};
}

}  // namespace pumice::linalg
