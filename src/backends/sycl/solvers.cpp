// SYCL has no LAPACK of its own. LU and Cholesky go block by block, with most of their work in
// matmul. QR gives each column a work-group, and the Jacobi methods each matrix.

#include "kernels/algebra/solvers.hpp"

#include <pumice/tensor.hpp>

#include "core/jobs/matmul.hpp"
#include "kernels/algebra/cholesky.hpp"
#include "kernels/algebra/jacobi_eigh.hpp"
#include "kernels/algebra/jacobi_svd.hpp"
#include "kernels/algebra/lu.hpp"
#include "kernels/algebra/qr.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::sycl_target {
namespace {

constexpr int block_size = 32;
constexpr double most_portable_work = block_size * block_size * block_size;
/// With more vectors, one work-group is far slower than a round trip to the host's LAPACK.
constexpr int most_vectors_on_device = 64;

struct WorkGroup {
  static constexpr int size = 256;
  sycl::group<1> group;

  int rank() const { return static_cast<int>(group.get_local_id(0)); }
  void meet() const { sycl::group_barrier(group); }
  template <class T>
  T sum(T value) const {
    return sycl::reduce_over_group(group, value, sycl::plus<T>());
  }
  template <class T>
  T max(T value) const {
    return sycl::reduce_over_group(group, value, sycl::maximum<T>());
  }
};

/// Calls `functor(team, i)` in each of `count` work-groups.
template <class Functor>
void launch_groups(const Stream& stream, std::int64_t count, const Functor& functor) {
  const sycl::nd_range<1> range(static_cast<std::size_t>(count) * WorkGroup::size, WorkGroup::size);
  launch_range(stream, range, [functor](sycl::nd_item<1> item) {
    functor(WorkGroup{item.get_group()}, static_cast<std::int64_t>(item.get_group(0)));
  });
}

struct Range {
  int begin;
  int end;
  int size() const { return end - begin; }
};

Range block_at(int begin, int limit) { return {begin, begin + lesser(block_size, limit - begin)}; }

/// For each of some columns of `target`: swaps rows, then solves with two diagonal blocks of the
/// factors. A range may be empty.
template <class T>
struct Substitute {
  FactorLu factors;
  MatrixBatch target;
  Range columns;
  Range swaps = {};
  Range lower = {};
  Range upper = {};

  void operator()(std::int64_t i) const {
    const std::int64_t matrix = i / columns.size();
    T* x = target.at<T>(matrix, columns.begin + i % columns.size());
    const T* triangles = factors.matrices.at<T>(matrix);
    swap_rows(x, factors.pivots_of(matrix), swaps.begin, swaps.end);
    solve_lower(triangles, target.rows, x, lower.begin, lower.end);
    solve_upper(triangles, target.rows, x, upper.begin, upper.end);
  }

  void submit_to(const Stream& stream) const {
    launch(stream, target.count * columns.size(), *this);
  }
};

/// `target[rows, columns] -= factors[rows, block] @ target[block, columns]`, given to matmul as its
/// transpose, which is row-major.
template <class T>
void eliminate(const Stream& stream, const MatrixBatch& factors, const MatrixBatch& target,
               Range rows, Range block, Range columns) {
  if (rows.size() == 0 || columns.size() == 0) return;
  const auto corner = [](const MatrixBatch& batch, int row, int column) {
    return Matrices{batch.at<T>(0, column) + row, std::int64_t{batch.rows} * batch.columns,
                    batch.rows, 1};
  };
  run(stream, MatmulJob{.dtype = dtype_of<T>(),
                        .batch = target.count,
                        .rows = columns.size(),
                        .columns = rows.size(),
                        .depth = block.size(),
                        .a = corner(target, block.begin, columns.begin),
                        .b = corner(factors, rows.begin, block.begin),
                        .out = corner(target, rows.begin, columns.begin),
                        .alpha = -1,
                        .beta = 1});
}

/// Takes the rows before `block` out of its rows of a Cholesky factor, from the diagonal on. Matmul
/// is given the transpose, which is row-major.
template <class T>
void subtract_earlier_rows(const Stream& stream, const MatrixBatch& a, Range block) {
  const Matrices earlier{a.at<T>(0, block.begin), std::int64_t{a.rows} * a.rows, a.rows, 1};
  Matrices target = earlier;
  target.data = a.at<T>(0, block.begin) + block.begin;
  run(stream, MatmulJob{.dtype = dtype_of<T>(),
                        .batch = a.count,
                        .rows = a.rows - block.begin,
                        .columns = block.size(),
                        .depth = block.begin,
                        .a = earlier,
                        .b = earlier.transposed(),
                        .out = target,
                        .alpha = -1,
                        .beta = 1});
}

/// An array of a step, which stands in the host's memory while LAPACK works on it.
template <class T>
class HostArray {
 public:
  /// Points `data` at the stand-in.
  HostArray(const Stream& stream, void*& data, std::int64_t count)
      : on_device_(Tensor::wrap(data, {count}, {1}, dtype_of<T>(), stream.device())),
        on_host_(empty({count}, dtype_of<T>())) {
    data = on_host_.data();
  }
  HostArray(const Stream& stream, MatrixBatch& batch)
      : HostArray(stream, batch.data, batch.count * batch.rows * batch.columns) {}

  void download() const { on_host_.assign(on_device_); }
  void upload() const { on_device_.assign(on_host_); }

 private:
  Tensor on_device_;
  Tensor on_host_;
};

template <class T>
void factor_on_host(const Stream& stream, FactorSvd step) {
  const HostArray<T> matrices(stream, step.matrices);
  const HostArray<T> results[] = {
      {stream, step.values, step.matrices.count * step.matrices.columns},
      {stream, step.left},
      {stream, step.right}};
  matrices.download();
  submit(current_stream(Device()), LinalgJob{dtype_of<T>(), step});
  for (const HostArray<T>& result : results) result.upload();
}

template <class T>
void factor_on_host(const Stream& stream, FactorEigh step) {
  const HostArray<T> matrices(stream, step.matrices);
  const HostArray<T> scratch(stream, step.scratch);
  const HostArray<T> values(stream, step.values, step.matrices.count * step.matrices.rows);
  matrices.download();
  submit(current_stream(Device()), LinalgJob{dtype_of<T>(), step});
  values.upload();
  if (step.wants_vectors()) matrices.upload();
}

/// Whether each matrix is best left to one item: it is small, or is one of many short ones on a
/// CPU, where a barrier costs much.
template <class Step>
bool suits_items(const Stream& stream, const Step& step, double most_work = most_portable_work) {
  constexpr std::int64_t many = 64;
  const MatrixBatch& a = step.matrices;
  return serial_work(step) <= most_work || largest_group(stream) < WorkGroup::size ||
         (!device_info(stream.device()).is_gpu && a.count >= many && a.rows < WorkGroup::size);
}

}  // namespace

template <class T>
bool try_solver(const Stream& stream, const FactorLu& step) {
  if (serial_work(step) <= most_portable_work || largest_group(stream) < WorkGroup::size) {
    return false;
  }
  const MatrixBatch& a = step.matrices;
  for (Range block = block_at(0, a.diagonal()); block.size() > 0;
       block = block_at(block.end, a.diagonal())) {
    launch_groups(stream, a.count, [step, block](const WorkGroup& team, std::int64_t matrix) {
      factor_columns(team, step.matrices.at<T>(matrix), step.matrices.rows, block.begin, block.end,
                     step.pivots_of(matrix));
    });
    const Range later{block.end, a.columns};
    Substitute<T>{step, a, {0, block.begin}, block}.submit_to(stream);
    Substitute<T>{step, a, later, block, block}.submit_to(stream);
    eliminate<T>(stream, a, a, {block.end, a.rows}, block, later);
  }
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const SolveLu& step) {
  const MatrixBatch& b = step.sides;
  if (b.rows <= block_size) return false;
  const Range columns{0, b.columns};
  Substitute<T>{step.factors, b, columns, {0, b.rows}}.submit_to(stream);
  for (int begin = 0; begin < b.rows; begin += block_size) {
    const Range block = block_at(begin, b.rows);
    Substitute<T>{step.factors, b, columns, {}, block}.submit_to(stream);
    eliminate<T>(stream, step.factors.matrices, b, {block.end, b.rows}, block, columns);
  }
  for (int begin = (b.rows - 1) / block_size * block_size; begin >= 0; begin -= block_size) {
    const Range block = block_at(begin, b.rows);
    Substitute<T>{step.factors, b, columns, {}, {}, block}.submit_to(stream);
    eliminate<T>(stream, step.factors.matrices, b, {0, block.begin}, block, columns);
  }
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const FactorSvd& step) {
  if (std::max(step.matrices.columns, step.left.columns) > most_vectors_on_device) {
    factor_on_host<T>(stream, step);
    return true;
  }
  // A work-group needs a row for each of its items.
  if (step.matrices.rows < WorkGroup::size || largest_group(stream) < WorkGroup::size) return false;
  launch_groups(stream, step.matrices.count, [step](const WorkGroup& team, std::int64_t matrix) {
    JacobiSvd<T, WorkGroup>(team, step, matrix).run();
  });
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const FactorCholesky& step) {
  if (suits_items(stream, step)) return false;
  const MatrixBatch& a = step.matrices;
  for (Range block = block_at(0, a.rows); block.size() > 0; block = block_at(block.end, a.rows)) {
    if (block.begin > 0) subtract_earlier_rows<T>(stream, a, block);
    launch_groups(stream, a.count, [a, block](const WorkGroup& team, std::int64_t matrix) {
      factor_cholesky_rows(team, a.at<T>(matrix), a.rows, block.begin, block.end);
    });
  }
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const FactorQr& step) {
  if (suits_items(stream, step)) return false;
  // Only one group works on a block, so it is narrow.
  constexpr int block_width = 8;
  const MatrixBatch& a = step.matrices;
  for (int begin = 0; begin < a.diagonal(); begin += block_width) {
    const int end = begin + lesser(block_width, a.diagonal() - begin);
    launch_groups(stream, a.count, [=](const WorkGroup& team, std::int64_t matrix) {
      Householder<T, WorkGroup>(team, step, matrix).factor(begin, end);
    });
    const int later = a.columns - end;
    if (later == 0) break;
    launch_groups(stream, a.count * later, [=](const WorkGroup& team, std::int64_t i) {
      Householder<T, WorkGroup>(team, step, i / later).update(end + i % later, begin, end);
    });
  }
  const int columns = step.q.columns;
  launch_groups(stream, a.count * columns, [=](const WorkGroup& team, std::int64_t i) {
    Householder<T, WorkGroup>(team, step, i / columns).fill_q(i % columns);
  });
  return true;
}

template <class T>
bool try_solver(const Stream& stream, const FactorEigh& step) {
  if (step.matrices.rows > most_vectors_on_device) {
    factor_on_host<T>(stream, step);
    return true;
  }
  // Its sweeps take some tens of times as long as an elimination.
  if (suits_items(stream, step, most_portable_work / 16)) return false;
  launch_groups(stream, step.matrices.count, [step](const WorkGroup& team, std::int64_t matrix) {
    factor_matrix<T>(team, step, matrix);
  });
  return true;
}

template <class T>
bool try_solver(const Stream& /*stream*/, const Eigh3& /*step*/) {
  return false;
}

PUMICE_INSTANTIATE_SOLVERS(float);
PUMICE_INSTANTIATE_SOLVERS(double);

}  // namespace pumice::detail::sycl_target
