#pragma once

// Implicit GEMM for Hopper. One block stays on each multiprocessor, as a pipeline of four roles:
//
//   a planner warp takes tile after tile, and queues the table entries of each tap that it has;
//   gathering warps copy those input rows into a ring of stages;
//   one thread describes each stage, and fetches its weights;
//   two warpgroups multiply, each skipping the 64 rows that lack the tap, and write the outputs.
//
// So the loads of the next tile run during the epilogue of this one. A role's instructions run one
// after another, and the gathering warps' set the pace: keep other work out of their loop.

#include "backends/cuda/conv/epilogue.cuh"
#include "backends/cuda/conv/hopper_ptx.cuh"
#include "backends/cuda/conv/kernel_list.cuh"
#include "backends/cuda/conv/ring.cuh"
#include "backends/cuda/conv/shared_packing.cuh"

namespace pumice::detail::cuda_target {

template <int Rows, int Columns, int RowBytes, int GatherWarps = 4>
struct WarpgroupShape {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int row_bytes = RowBytes;
  static constexpr int gather_warps = GatherWarps;
  static constexpr int multiply_groups = 2;
  static constexpr int threads = (multiply_groups + gather_warps / 4 + 1) * warpgroup_size;
  static_assert(threads == 384 || threads == 512);
  static_assert(multiply_groups * warpgroup_size == packing_threads);
  /// For each thread. The other warps give up what those that multiply need.
  static constexpr int multiply_registers = threads == 384 ? 216 : 200;
  static constexpr int other_registers = threads == 384 ? 72 : 56;
  static constexpr int stage_bytes = (rows + columns) * row_bytes;
  static constexpr int stages = lesser(8, (216 << 10) / stage_bytes);
  static constexpr int stage_alignment = 1024;
  static constexpr int queued_taps = 6;
};

template <class T, class Tile>
class WarpgroupPipeline {
  static constexpr int parts = Tile::rows / warpgroup_rows;
  static constexpr int M = parts / Tile::multiply_groups;
  static constexpr int N = Tile::columns / fragment_columns;
  static constexpr int gather_warps = Tile::gather_warps;
  static constexpr int weight_bytes = Tile::columns * Tile::row_bytes;

 public:
  struct Shared {
    alignas(vector_bytes) std::int32_t entries[Tile::queued_taps][Tile::rows];
    Ring<Tile::queued_taps> taps;
    Ring<Tile::stages> stages;
  };

  __device__ WarpgroupPipeline(const ConvJob& job, Shared& shared, const char* stages)
      : job_(job),
        shared_(shared),
        // The shuffle keeps it in a register. Otherwise it is derived again in every stage.
        stages_(__shfl_sync(
            ~0U, round_up(shared_address(stages), std::uint32_t{Tile::stage_alignment}), 0)) {}

  __device__ __forceinline__ void run() {
    if (threadIdx.x == 0) {
      shared_.taps.start(warp_size, gather_warps * warp_size + 1);
      shared_.stages.start(gather_warps * warp_size + 1, Tile::multiply_groups * warpgroup_size);
      publish_shared_memory();
    }
    __syncthreads();
    follow_previous_kernel();
    const int warp = __shfl_sync(~0U, threadIdx.x / warp_size, 0);
    if (const int spare = warp - Tile::multiply_groups * 4; spare < 0) {
      if (job_.plain.weights != nullptr) pack_own_part<T>(job_);
      claim_registers<Tile::multiply_registers>();
      multiply(warp / 4);
    } else {
      keep_registers<Tile::other_registers>();
      if (spare < gather_warps) return gather(spare);
      if (spare == gather_warps) return plan();
      if (spare == gather_warps + 1 && threadIdx.x % warp_size == 0) fetch_weights();
    }
  }

 private:
  __device__ __forceinline__ void plan() {
    const int lane = threadIdx.x % warp_size;
    const unsigned column_tiles = ceil_div(job_.problem.out_channels, Tile::columns);
    const auto tiles =
        static_cast<unsigned>(ceil_div(job_.problem.rows, Tile::rows)) * column_tiles;
    RingCursor<Tile::queued_taps> queue{shared_.taps};
    for (unsigned tile = blockIdx.x; tile < tiles;) {
      Step held{static_cast<std::int32_t>(tile / column_tiles),
                static_cast<std::int32_t>(tile % column_tiles), 0, 0, 0};
      for (int word = 0; word * taps_per_mask < job_.problem.taps; ++word) {
        const std::uint32_t mask = lane < parts ? part_mask(word, held.row_tile * parts + lane) : 0;
        for (std::uint32_t taps = or_in_warp(mask); taps != 0; taps &= taps - 1) {
          if (held.active != 0) enqueue(queue, held);
          const int bit = __ffs(static_cast<int>(taps)) - 1;
          held.tap = word * taps_per_mask + bit;
          held.active = __ballot_sync(~0U, mask >> bit & 1);
        }
      }
      // Every tile draws once, so the counter wraps back to zero for the next launch.
      if (lane == 0 && tiles > gridDim.x) tile = atomicInc(job_.counters, tiles - 1);
      held.ends_tile = 1;
      enqueue(queue, held);
      if (job_.epilogue.residual != nullptr) prefetch_residual(held);
      tile = __shfl_sync(~0U, tile, 0) + gridDim.x;
    }
    enqueue(queue, {Step::no_tile, 0, 0, 0, 1});
  }

  /// Nothing multiplies during an epilogue, so it should not wait for the device's memory.
  __device__ __forceinline__ void prefetch_residual(const Step& step) const {
    constexpr int piece_columns = 64 / sizeof(T);
    const std::int64_t first = std::int64_t{step.row_tile} * Tile::rows + threadIdx.x % warp_size;
    const TileWriter<T> writer(job_, 0);
    std::int32_t rows[Tile::rows / warp_size];
#pragma unroll
    for (int i = 0; i < Tile::rows / warp_size; ++i)
      rows[i] = writer.output_row(first + i * warp_size);
    const int end = lesser((step.column_tile + 1) * Tile::columns, job_.problem.out_channels);
#pragma unroll 1
    for (int column = step.column_tile * Tile::columns; column < end; column += piece_columns) {
      const T* start = static_cast<const T*>(job_.epilogue.residual) + column;
      for (const std::int32_t row : rows) {
        if (row >= 0) prefetch_to_l2(start + row * job_.epilogue.residual_stride);
      }
    }
  }

  __device__ __forceinline__ std::uint32_t part_mask(int word, std::int64_t part) const {
    if (job_.tiles.order == nullptr) return 1;
    const uint4 masks =
        __ldg(reinterpret_cast<const uint4*>(job_.tiles.masks_of_word(word)) + part);
    return masks.x | masks.y | masks.z | masks.w;
  }

  __device__ __forceinline__ void enqueue(RingCursor<Tile::queued_taps>& queue, const Step& step) {
    const int lane = threadIdx.x % warp_size;
    const std::int64_t first = std::int64_t{step.row_tile} * Tile::rows;
    const bool has_table = job_.tiles.order != nullptr;
    std::int32_t* entries = shared_.entries[queue.slot];
    queue.wait_until_empty();
    for (int row = lane; !has_table && row < Tile::rows; row += warp_size) {
      entries[row] = first + row < job_.problem.rows ? static_cast<std::int32_t>(first + row) : -1;
    }
    if (lane == 0) queue.step() = step;
    if (lane == 0 && has_table && step.active != 0) {
      queue.filled().arrive_with_copy(shared_address(entries),
                                      job_.tiles.inputs + step.tap * job_.tiles.padded_rows + first,
                                      sizeof(shared_.entries[0]));
    } else {
      queue.filled().arrive();
    }
    queue.advance();
    __syncwarp();
  }

  /// A step without work still takes a stage, to end its tile.
  __device__ int stages_of(const Step& step) const {
    const unsigned bytes = job_.problem.in_channels * sizeof(T);
    return step.active != 0 ? static_cast<int>(ceil_div(bytes, Tile::row_bytes)) : 1;
  }

  __device__ __forceinline__ void gather(int warp) {
    constexpr int vectors_per_row = Tile::row_bytes / vector_bytes;
    constexpr int rows_per_pass = warp_size / vectors_per_row;
    constexpr int warp_rows = Tile::rows / gather_warps;
    constexpr int passes = warp_rows / rows_per_pass;
    const int lane = threadIdx.x % warp_size;
    const int first_row = warp * warp_rows + lane / vectors_per_row;
    const int vector = lane % vectors_per_row;
    const int depth_bytes = job_.feature_channels * static_cast<int>(sizeof(T));
    const auto feature_stride = static_cast<int>(job_.feature_stride * sizeof(T));

    RingCursor<Tile::queued_taps> queue{shared_.taps};
    RingCursor<Tile::stages> ring{shared_.stages};
    for (Step step{}; step.row_tile != Step::no_tile;) {
      step = queue.wait_for_step();
      const bool active = (step.active >> warp * warp_rows / warpgroup_rows & 1) != 0;
      int offset = vector * vector_bytes;
#pragma unroll 1
      for (int left = stages_of(step); left > 0; --left, offset += Tile::row_bytes) {
        ring.wait_until_empty();
        if (active) {
          const std::uint32_t stage = stages_ + ring.slot * Tile::stage_bytes;
          const char* features = static_cast<const char*>(job_.features) + offset;
          const int bytes = clip(depth_bytes - offset, 0, vector_bytes);
          std::int32_t entries[passes];
#pragma unroll
          for (int pass = 0; pass < passes; ++pass) {
            entries[pass] = shared_.entries[queue.slot][first_row + pass * rows_per_pass];
          }
#pragma unroll
          for (int pass = 0; pass < passes; ++pass) {
            // The swizzle repeats every 8 rows.
            const int row = pass * rows_per_pass;
            copy_async_part(stage + swizzled<Tile::row_bytes>(first_row + row % 8, vector) +
                                row / 8 * 8 * Tile::row_bytes,
                            row_address(features, entries[pass], feature_stride),
                            entries[pass] >= 0 ? bytes : 0);
          }
        }
        ring.filled().arrive_after_copies();
        ring.advance();
      }
      // Only now that the copies have used them: an arrival can overtake the entries' loads.
      queue.give_back();
    }
    close_copy_group();
    wait_for_copies<0>();
  }

  __device__ __forceinline__ void fetch_weights() {
    if (job_.plain.weights != nullptr) wait_for_filter(job_);
    const int column_tiles = ceil_div(job_.problem.out_channels, Tile::columns);
    RingCursor<Tile::queued_taps> queue{shared_.taps};
    RingCursor<Tile::stages> ring{shared_.stages};
    for (Step step{}; step.row_tile != Step::no_tile; queue.give_back()) {
      step = queue.wait_for_step();
      const int stages = stages_of(step);
      const std::int64_t panel = step.tap * column_tiles + step.column_tile;
      const char* weights = static_cast<const char*>(job_.filter) + panel * stages * weight_bytes;
#pragma unroll 1
      for (int left = stages; left > 0; --left, weights += weight_bytes, ring.advance()) {
        Step part = step;
        part.ends_tile = left == 1 ? step.ends_tile : 0;
        ring.wait_until_empty();
        ring.step() = part;
        if (step.active == 0) {
          ring.filled().arrive();
        } else {
          const std::uint32_t stage = stages_ + ring.slot * Tile::stage_bytes;
          ring.filled().arrive_with_copy(stage + Tile::rows * Tile::row_bytes, weights,
                                         weight_bytes);
        }
      }
    }
  }

  __device__ __forceinline__ void multiply(int group) {
    const TileWriter<T> writer(job_, threadIdx.x % warp_size);
    const int warp_row = threadIdx.x % warpgroup_size / warp_size * fragment_rows;
    RingCursor<Tile::stages> ring{shared_.stages};
    for (Step step = ring.wait_for_step(); step.row_tile != Step::no_tile;
         step = ring.wait_for_step()) {
      OutputRows rows[M];
#pragma unroll
      for (int m = 0; m < M; ++m) {
        rows[m] = writer.rows_at(std::int64_t{step.row_tile} * Tile::rows +
                                 part_of(group, m) * warpgroup_rows + warp_row);
      }
      float sums[M][N][4] = {};
      pin(sums);
      RingCursor<Tile::stages> in_use = ring;
      for (bool is_first = true;; is_first = false, step = ring.wait_for_step()) {
        start_stage(sums, group, __shfl_sync(~0U, std::uint32_t{step.active}, 0),
                    stages_ + ring.slot * Tile::stage_bytes);
        ring.advance();
        if (!is_first) in_use.give_back();
        if (step.ends_tile != 0) break;
      }
      wait_for_products<0>();
      pin(sums);
      in_use.give_back();
      writer.store(sums, rows, step.column_tile * Tile::columns);
    }
  }

  /// Interleaved, since neighbouring parts have nearly the same taps.
  __device__ static int part_of(int group, int m) { return m * Tile::multiply_groups + group; }

  /// On return the stage before is finished with. Each case is straight code of its own, since the
  /// assembler splits a group of products at every branch.
  __device__ __forceinline__ static void start_stage(float (&sums)[M][N][4], int group,
                                                     std::uint32_t active, std::uint32_t stage) {
    const bool first = (active >> part_of(group, 0) & 1) != 0;
    const bool last = (active >> part_of(group, M - 1) & 1) != 0;
    publish_shared_memory();
    if (first && last) {
      start_parts<0, M>(sums, group, stage);
    } else if (M > 1 && first) {
      start_parts<0, 1>(sums, group, stage);
    } else if (M > 1 && last) {
      start_parts<M - 1, M>(sums, group, stage);
    } else {
      wait_for_products<0>();
    }
  }

  template <int Begin, int End>
  __device__ __forceinline__ static void start_parts(float (&sums)[M][N][4], int group,
                                                     std::uint32_t stage) {
    constexpr int steps = Tile::row_bytes / (2 * vector_bytes);
    constexpr bool is_tf32 = std::is_same_v<T, float>;
    const auto weights = matrix_descriptor<Tile::row_bytes>(stage + Tile::rows * Tile::row_bytes);
    const auto part = [&](int m) {
      return stage + part_of(group, m) * warpgroup_rows * Tile::row_bytes;
    };
    // tf32 goes through registers, to be rounded. Tensor cores truncate, which shrinks every layer.
    std::uint32_t inputs[M][steps][4];
#pragma unroll
    for (int i = Begin * steps; is_tf32 && i < End * steps; ++i) {
      const int row = threadIdx.x % warpgroup_size / warp_size * fragment_rows + threadIdx.x % 16;
      const int vector = i % steps * 2 + threadIdx.x / 16 % 2;
      auto& fragment = inputs[i / steps][i % steps];
      load_matrices(fragment, part(i / steps) + swizzled<Tile::row_bytes>(row, vector));
      for (std::uint32_t& value : fragment) value = round_to_tf32(value);
    }
    begin_products();
#pragma unroll
    for (int i = Begin * steps; i < End * steps; ++i) {
      const int m = i / steps;
      const int vector = i % steps * 2;
      if constexpr (is_tf32) {
        start_tf32_product(sums[m], inputs[m][i % steps], weights + vector);
      } else {
        start_product<T>(sums[m], matrix_descriptor<Tile::row_bytes>(part(m)) + vector,
                         weights + vector);
      }
    }
    close_product_group();
    wait_for_products<is_tf32 ? 0 : 1>();
  }

  const ConvJob& job_;
  Shared& shared_;
  std::uint32_t stages_;
};

/// Has static shared memory only where it was built with a body, which is how the loader tells.
template <class T, class Tile>
__global__ void __launch_bounds__(Tile::threads, 1)
    warpgroup_conv([[maybe_unused]] const __grid_constant__ ConvJob job) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ char stages[];
  __shared__ typename WarpgroupPipeline<T, Tile>::Shared shared;
  WarpgroupPipeline<T, Tile>(job, shared, stages).run();
#endif
}

template <class T, class Tile>
Contractor<ConvJob> warpgroup_kernel(const char* name) {
  return {.name = name,
          .function = warpgroup_conv<T, Tile>,
          .rows = Tile::rows,
          .columns = Tile::columns,
          .depth = Tile::row_bytes / static_cast<int>(sizeof(T)),
          .threads = Tile::threads,
          .shared_bytes = Tile::stages * Tile::stage_bytes + Tile::stage_alignment,
          .uses_warpgroups = true};
}

}  // namespace pumice::detail::cuda_target
