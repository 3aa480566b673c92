#include <pumice/kernel/walk.hpp>

#include "core/cpu_devices.hpp"
#include "kernels/launch.hpp"
#include "kernels/rows/job.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// Item: one span of a row's channels. Neighbouring items touch neighbouring memory.
template <class Functor, bool OnGpu>
struct OverSpans {
  static constexpr int width = span_width<typename Functor::Element>;
  Functor functor;
  int channels;
  Divisor spans;

  PUMICE_HD void operator()(std::int64_t item) const {
    std::int64_t row = item;
    const int first = static_cast<int>(spans.peel(row)) * width;
    functor(row, Channels<width, OnGpu>{first, lesser(int{width}, channels - first)});
  }
};

template <bool OnGpu>
void launch_over_spans(const Stream& stream, const RowJob& job) {
  std::visit(
      [&]<class Functor>(const Functor& functor) {
        constexpr int width = OverSpans<Functor, OnGpu>::width;
        const int spans = ceil_div(job.channels, width);
        launch(stream, job.rows * spans,
               OverSpans<Functor, OnGpu>{functor, job.channels, Divisor(spans)},
               job.cost * lesser(width, job.channels));
      },
      job.functor);
}

void run(const Stream& stream, const RowJob& job) {
  if (reaches_cpu_devices && !device_info(stream.device()).is_gpu) {
    return launch_over_spans<!reaches_cpu_devices>(stream, job);
  }
  launch_over_spans<true>(stream, job);
}

}  // namespace pumice::detail::PUMICE_TARGET
