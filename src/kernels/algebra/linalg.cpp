// Linear algebra with one item for each matrix, or for each column of one.

#include <pumice/kernel/atomic.hpp>

#include "core/elements.hpp"
#include "kernels/algebra/jacobi_svd.hpp"
#include "kernels/algebra/lu.hpp"
#include "kernels/algebra/solvers.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {
namespace {

/// A product whose running value cannot overflow or underflow.
template <class T>
class ScaledProduct {
 public:
  PUMICE_HD void multiply(T factor) { value_ = scaled(value_ * scaled(factor)); }

  PUMICE_HD T result() const {
    T value = value_;
    for (std::int64_t i = 0; i < steps_; ++i) value *= step;
    for (std::int64_t i = 0; i > steps_; --i) value /= step;
    return value;
  }

 private:
  static constexpr T step = 1 << 30;

  PUMICE_HD T scaled(T value) {
    if (value == 0 || !(std::fabs(value) <= std::numeric_limits<T>::max())) return value;
    for (; std::fabs(value) > step; ++steps_) value /= step;
    for (; std::fabs(value) < 1 / step; --steps_) value *= step;
    return value;
  }

  T value_ = 1;
  std::int64_t steps_ = 0;
};

template <class T>
PUMICE_HD void run_item(const FactorLu& step, std::int64_t matrix) {
  const MatrixBatch& a = step.matrices;
  factor_columns(TeamOfOne{}, a.at<T>(matrix), a.rows, 0, a.columns, step.pivots_of(matrix));
}

template <class T>
PUMICE_HD void run_item(const SolveLu& step, std::int64_t column) {
  const std::int64_t matrix = column / step.sides.columns;
  const T* factors = step.factors.matrices.at<T>(matrix);
  const int size = step.sides.rows;
  T* x = step.sides.at<T>(0, column);
  swap_rows(x, step.factors.pivots_of(matrix), 0, size);
  solve_lower(factors, size, x, 0, size);
  solve_upper(factors, size, x, 0, size);
}

template <class T>
PUMICE_HD void run_item(const Determinants& step, std::int64_t matrix) {
  const MatrixBatch& a = step.factors.matrices;
  ScaledProduct<T> product;
  for (int j = 0; j < a.rows; ++j) {
    const T diagonal = a.at<T>(matrix, j)[j];
    product.multiply(step.factors.pivots_of(matrix)[j] == j + 1 ? diagonal : -diagonal);
  }
  // Adding zero turns -0 into 0.
  static_cast<T*>(step.out)[matrix] = product.result() + 0;
}

template <class T>
PUMICE_HD void run_item(const FindSingular& step, std::int64_t matrix) {
  const MatrixBatch& a = step.factors.matrices;
  bool singular = false;
  for (int j = 0; j < a.rows; ++j) singular |= a.at<T>(matrix, j)[j] == 0;
  if (singular) kernel::atomic_min(step.first, matrix);
}

/// Follows one row through the swaps.
template <class T>
PUMICE_HD void run_item(const MarkPermutations& step, std::int64_t row) {
  const MatrixBatch& a = step.factors.matrices;
  const std::int32_t* pivots = step.factors.pivots_of(row / a.rows);
  auto position = static_cast<int>(row % a.rows);
  for (int j = 0; j < a.diagonal(); ++j) {
    if (position == j) {
      position = pivots[j] - 1;
    } else if (position == pivots[j] - 1) {
      position = j;
    }
  }
  static_cast<T*>(step.out)[row * a.rows + position] = 1;
}

template <class T>
PUMICE_HD void run_item(const FactorSvd& step, std::int64_t matrix) {
  JacobiSvd<T, TeamOfOne>(TeamOfOne{}, step, matrix).run();
}

template <class T, class Step>
struct Item {
  Step step;
  PUMICE_HD void operator()(std::int64_t i) const { run_item<T>(step, i); }
};

std::int64_t item_count(const FactorLu& step) { return step.matrices.count; }
std::int64_t item_count(const SolveLu& step) { return step.sides.count * step.sides.columns; }
std::int64_t item_count(const Determinants& step) { return step.factors.matrices.count; }
std::int64_t item_count(const FindSingular& step) { return step.factors.matrices.count; }
std::int64_t item_count(const MarkPermutations& step) {
  return step.factors.matrices.count * step.factors.matrices.rows;
}
std::int64_t item_count(const FactorSvd& step) { return step.matrices.count; }

template <class Step>
concept HasSolver = requires(Step step) { serial_work(step); };

template <class T, class Step>
void run_step(const Stream& stream, const Step& step) {
  if (item_count(step) == 0) return;
  std::int64_t cost = 16;
  if constexpr (HasSolver<Step>) {
    if (serial_work(step) == 0 || try_solver<T>(stream, step)) return;
    cost *= static_cast<std::int64_t>(serial_work(step));
  }
  launch(stream, item_count(step), Item<T, Step>{step}, cost);
}

}  // namespace

void run(const Stream& stream, const LinalgJob& job) {
  std::visit(
      [&](const auto& step) {
        visit_one_of<float, double>(job.dtype, [&]<class T>() { run_step<T>(stream, step); });
      },
      job.step);
}

}  // namespace pumice::detail::PUMICE_TARGET
