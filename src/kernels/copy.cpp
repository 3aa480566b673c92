#include "core/jobs/copy.hpp"

#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {
namespace {

template <class To, class From>
struct CastElement {
  To* target;
  const From* source;
  int ndim;
  std::int64_t shape[max_dims];
  std::int64_t target_strides[max_dims];
  std::int64_t source_strides[max_dims];

  PUMICE_HD void operator()(std::int64_t i) const {
    std::int64_t to = 0;
    std::int64_t from = 0;
    for (int axis = ndim - 1; axis > 0; --axis) {
      to += i % shape[axis] * target_strides[axis];
      from += i % shape[axis] * source_strides[axis];
      i /= shape[axis];
    }
    target[to + i * target_strides[0]] = static_cast<To>(source[from + i * source_strides[0]]);
  }
};

}  // namespace

void run(const Stream& stream, const CopyJob& job) {
  visit_dtype(job.target.dtype(), [&]<class To>() {
    visit_dtype(job.source.dtype(), [&]<class From>() {
      CastElement<To, From> cast{
          job.target.data<To>(), job.source.data<From>(), job.target.ndim(), {}, {}, {}};
      for (int axis = 0; axis < cast.ndim; ++axis) {
        cast.shape[axis] = job.target.shape()[axis];
        cast.target_strides[axis] = job.target.strides()[axis];
        cast.source_strides[axis] = job.source.strides()[axis];
      }
      launch(stream, job.target.size(), cast);
    });
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
