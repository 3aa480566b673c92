#include "kernels/continuous/job.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {
namespace {

template <class Position, class T>
void run_items([[maybe_unused]] const Stream& stream, std::int64_t rows,
               const PlaceEdges<Position, T>& functor) {
  if constexpr (runs_on_host) {
    place_edges_in_vectors({rows, functor});
  } else {
    launch(stream, rows, functor);
  }
}

template <class T>
void run_items([[maybe_unused]] const Stream& stream, std::int64_t outputs,
               const MixEdges<T>& job) {
  if constexpr (runs_on_host) {
    merge_edges(job, outputs);
  } else {
    const MixRuns<T> functor(job);
    launch(stream, outputs * functor.items_per_output(), functor);
  }
}

}  // namespace

void run(const Stream& stream, const ContinuousJob& job) {
  std::visit([&](const auto& functor) { run_items(stream, job.count, functor); }, job.functor);
}

}  // namespace pumice::detail::PUMICE_TARGET
