// In one launch: each block sums a part of the rows, and the block that ends last adds the parts.

#include "kernels/launch.hpp"
#include "kernels/rows/job.hpp"

namespace pumice::detail::cuda_target {
namespace {

constexpr int threads = 512;
constexpr int most_block_spans = 32;
/// The rows that a thread has in flight.
template <class Functor>
constexpr int batch_rows = requires(Functor functor) { functor.gradient; } ? 4 : 8;

/// A block has a thread for each of `spans` spans in each of `lanes` rows. `parts` blocks share
/// the rows of the same spans.
struct BlockShape {
  int spans;
  int lanes;
  int parts;
};

/// Leaves the thread's sums in `totals`, as [channels of the span, 2]. Rows count from the last,
/// so that the cache still holds the first ones read, and then those that the next kernel starts
/// with.
template <class Functor, int width, class Sum>
__device__ __forceinline__ void sum_rows(const Functor& functor, Channels<width> span,
                                         std::int64_t row, std::int64_t step, std::int64_t rows,
                                         Sum* totals) {
  // Summing the zeros past a span's end costs less than testing for it.
  const Channels<width> whole{0, width};
  constexpr int batch = batch_rows<Functor>;
  const auto constants = functor.constants(span);
  Pack<Sum, width> first{};
  Pack<Sum, width> second{};
  for (; row < rows; row += batch * step) {
    decltype(functor.load(row, span)) loaded[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i)
      loaded[i] = functor.load(greater<std::int64_t>(rows - 1 - row - i * step, 0), span);
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (row + i * step >= rows) break;
      whole.each([&](int c) { functor.add(loaded[i], constants, c, first.at[c], second.at[c]); });
    }
  }
  span.each([&](int c) {
    totals[2 * c] = first.at[c];
    totals[2 * c + 1] = second.at[c];
  });
}

/// Neighbouring threads add a channel's two sums.
template <class Functor, class Sum>
__device__ __forceinline__ void add_parts(const Functor& functor, const Sum* parts, int count,
                                          int values) {
  constexpr int loads = 256 / sizeof(Sum);
  for (int start = 0; start < values; start += threads) {
    const int value = start + static_cast<int>(threadIdx.x);
    Sum total = 0;
    for (int part = 0; value < values && part < count; part += loads) {
      Sum loaded[loads];
#pragma unroll
      for (int i = 0; i < loads; ++i) {
        loaded[i] = part + i < count ? __ldcg(parts + (part + i) * values + value) : 0;
      }
      for (const Sum addend : loaded) total += addend;
    }
    const Sum second = __shfl_down_sync(~0U, total, 1);
    if (value < values && value % 2 == 0) functor.finish(value / 2, total, second);
  }
}

template <class Functor, class Sum>
__global__ void __launch_bounds__(threads, 1)
    sum_all_rows(const __grid_constant__ Functor functor, std::int64_t rows, int channels,
                 BlockShape shape, Sum* parts, std::uint32_t* counter) {
  constexpr int width = span_width<typename Functor::Element>;
  // Padded, so that the threads of a warp store to different banks.
  constexpr int pitch = 2 * width + 1;
  __shared__ Sum totals[threads * pitch];
  follow_previous_kernel();
  const int part = static_cast<int>(blockIdx.x) % shape.parts;
  const int thread = static_cast<int>(threadIdx.x);
  const int block_start = static_cast<int>(blockIdx.x) / shape.parts * shape.spans * width;
  const int block_channels = lesser(shape.spans * width, channels - block_start);
  const int lane = thread / shape.spans;
  const int start = thread % shape.spans * width;
  if (lane < shape.lanes && start < block_channels) {
    const Channels<width> span{block_start + start, lesser(width, block_channels - start)};
    sum_rows(functor, span, part * shape.lanes + lane, shape.parts * shape.lanes, rows,
             totals + thread * pitch);
  }
  __syncthreads();
  if (thread < 2 * block_channels) {
    const Sum* column = totals + thread / (2 * width) * pitch + thread % (2 * width);
    Sum total = 0;
#pragma unroll 8
    for (int i = 0; i < shape.lanes; ++i) total += column[i * shape.spans * pitch];
    parts[2 * (part * channels + block_start) + thread] = total;
    __threadfence();
  }
  __syncthreads();
  const unsigned last = gridDim.x - 1;
  if (__syncthreads_or(thread == 0 && atomicInc(counter, last) == last) == 0) return;
  __threadfence();
  add_parts(functor, parts, shape.parts, 2 * channels);
}

}  // namespace

void run(const Stream& stream, const RowSumJob& job) {
  std::visit(
      [&]<class Functor>(const Functor& functor) {
        const int spans = ceil_div(job.channels, span_width<typename Functor::Element>);
        const int columns = ceil_div(spans, most_block_spans);
        BlockShape shape{ceil_div(spans, columns), 0, 0};
        shape.lanes = threads / shape.spans;
        shape.parts = static_cast<int>(
            lesser<std::int64_t>(ceil_div(job.rows, batch_rows<Functor> * shape.lanes),
                                 greater(RowSumJob::most_parts / columns, 1)));
        using Sum = typename Functor::Sum;
        launch_overlapping<sum_all_rows<Functor, Sum>>(
            stream, shape.parts * ceil_div(spans, shape.spans), threads, functor, job.rows,
            job.channels, shape, static_cast<Sum*>(job.parts), job.counter);
      },
      job.functor);
}

}  // namespace pumice::detail::cuda_target
