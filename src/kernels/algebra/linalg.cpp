// Linear algebra with one item for each matrix, or for each column of one.

#include <numbers>

#include <pumice/kernel/atomic.hpp>

#include "core/elements.hpp"
#include "core/formulas/formula.hpp"
#include "kernels/algebra/cholesky.hpp"
#include "kernels/algebra/eigh3.hpp"
#include "kernels/algebra/jacobi_eigh.hpp"
#include "kernels/algebra/jacobi_svd.hpp"
#include "kernels/algebra/lu.hpp"
#include "kernels/algebra/qr.hpp"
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

  PUMICE_HD T sign() const { return value_ > 0 ? T{1} : value_ < 0 ? T{-1} : std::fabs(value_); }
  PUMICE_HD T log_of_magnitude() const {
    return math::log(std::fabs(value_)) + static_cast<T>(steps_) * log_of_step;
  }

 private:
  static constexpr T step = 1 << 30;
  static constexpr T log_of_step = 30 * std::numbers::ln2;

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
PUMICE_HD ScaledProduct<T> determinant(const FactorLu& factors, std::int64_t matrix) {
  const MatrixBatch& a = factors.matrices;
  ScaledProduct<T> product;
  for (int j = 0; j < a.rows; ++j) {
    const T diagonal = a.at<T>(matrix, j)[j];
    product.multiply(factors.pivots_of(matrix)[j] == j + 1 ? diagonal : -diagonal);
  }
  return product;
}

template <class T>
PUMICE_HD void run_item(const Determinants& step, std::int64_t matrix) {
  // Adding zero turns -0 into 0.
  static_cast<T*>(step.out)[matrix] = determinant<T>(step.factors, matrix).result() + 0;
}

template <class T>
PUMICE_HD void run_item(const LogDeterminants& step, std::int64_t matrix) {
  const ScaledProduct<T> product = determinant<T>(step.factors, matrix);
  static_cast<T*>(step.signs)[matrix] = product.sign();
  static_cast<T*>(step.logs)[matrix] = product.log_of_magnitude();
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

template <class T>
PUMICE_HD void run_item(const FactorCholesky& step, std::int64_t matrix) {
  factor_matrix<T>(TeamOfOne{}, step, matrix);
}

template <class T>
PUMICE_HD void run_item(const FindIndefinite& step, std::int64_t matrix) {
  bool definite = true;
  for (int j = 0; j < step.factors.rows; ++j) {
    const T diagonal = step.factors.at<T>(matrix, j)[j];
    definite &= diagonal > 0 && diagonal <= std::numeric_limits<T>::max();
  }
  if (!definite) kernel::atomic_min(step.first, matrix);
}

template <class T>
PUMICE_HD void run_item(const FactorQr& step, std::int64_t matrix) {
  factor_matrix<T>(TeamOfOne{}, step, matrix);
}

template <class T>
PUMICE_HD void run_item(const FactorEigh& step, std::int64_t matrix) {
  factor_matrix<T>(TeamOfOne{}, step, matrix);
}

template <class T>
PUMICE_HD void run_item(const OrientColumns& step, std::int64_t column) {
  T* x = step.matrices.at<T>(0, column);
  T leading = 0;
  for (int i = 0; i < step.matrices.rows; ++i) leading = greater_in_magnitude(leading, x[i]);
  const T sign = std::copysign(T{1}, leading);
  for (int i = 0; i < step.matrices.rows; ++i) x[i] = x[i] * sign + 0;
}

template <class T>
PUMICE_HD void run_item(const Eigh3& step, std::int64_t matrix) {
  T state[Jacobi3<T>::state_size];
  const Jacobi3<T> jacobi(state);
  jacobi.load(step, matrix);
  jacobi.start();
  for (int sweep = 0; sweep < Jacobi3<T>::most_sweeps; ++sweep) {
    jacobi.rotate(0, 1);
    jacobi.rotate(0, 2);
    jacobi.rotate(1, 2);
    if (jacobi.has_converged()) break;
  }
  jacobi.finish();
  jacobi.store(step, matrix);
}

template <class T>
PUMICE_HD void run_item(const CrossProducts& step, std::int64_t row) {
  const T* a = static_cast<const T*>(step.a) + 3 * row;
  const T* b = static_cast<const T*>(step.b) + 3 * row;
  const T product[] = {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2],
                       a[0] * b[1] - a[1] * b[0]};
  for (int i = 0; i < 3; ++i) static_cast<T*>(step.out)[3 * row + i] = product[i];
}

template <class T, class Step>
struct Item {
  Step step;
  PUMICE_HD void operator()(std::int64_t i) const { run_item<T>(step, i); }
};

std::int64_t item_count(const FactorLu& step) { return step.matrices.count; }
std::int64_t item_count(const SolveLu& step) { return step.sides.count * step.sides.columns; }
std::int64_t item_count(const Determinants& step) { return step.factors.matrices.count; }
std::int64_t item_count(const LogDeterminants& step) { return step.factors.matrices.count; }
std::int64_t item_count(const FindSingular& step) { return step.factors.matrices.count; }
std::int64_t item_count(const MarkPermutations& step) {
  return step.factors.matrices.count * step.factors.matrices.rows;
}
std::int64_t item_count(const FactorSvd& step) { return step.matrices.count; }
std::int64_t item_count(const FactorCholesky& step) { return step.matrices.count; }
std::int64_t item_count(const FindIndefinite& step) { return step.factors.count; }
std::int64_t item_count(const FactorQr& step) { return step.matrices.count; }
std::int64_t item_count(const FactorEigh& step) { return step.matrices.count; }
std::int64_t item_count(const OrientColumns& step) {
  return step.matrices.count * step.matrices.columns;
}
std::int64_t item_count(const Eigh3& step) { return step.count; }
std::int64_t item_count(const CrossProducts& step) { return step.count; }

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
  if (job.dtype == DType::uint64) {
    return run_step<std::uint64_t>(stream, std::get<CrossProducts>(job.step));
  }
  std::visit(
      [&](const auto& step) {
        visit_one_of<float, double>(job.dtype, [&]<class T>() { run_step<T>(stream, step); });
      },
      job.step);
}

}  // namespace pumice::detail::PUMICE_TARGET
