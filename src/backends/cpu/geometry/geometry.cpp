// The portable geometry kernels take one item at a time, and branch on what they load from afar. A
// CPU then waits for each load in turn. These loops take ranges of items, and keep many in flight.

#include "backends/cpu/geometry/geometry.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/cpu/conv/amx.hpp"
#include "backends/cpu/geometry/list_links.hpp"
#include "backends/cpu/geometry/tap_lookup.hpp"
#include "backends/cpu/vector_loops.hpp"
#include "kernels/geometry/job.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cpu_target {
namespace {

/// A cell of a 3D grid.
using Quad [[gnu::vector_size(16), gnu::may_alias]] = std::int32_t;
constexpr int quad_columns = 4;

Quad* quads(const CellArray& cells) { return reinterpret_cast<Quad*>(cells.values); }

bool is_zero(Quad quad) {
  std::uint64_t halves[2];
  std::memcpy(halves, &quad, sizeof halves);
  return (halves[0] | halves[1]) == 0;
}

template <class Position, class Real>
void quantize(const QuantizePoints<Position, Real>* given, std::int64_t begin, std::int64_t end) {
  using Reals [[gnu::vector_size(quad_columns * sizeof(Real))]] = Real;
  const QuantizePoints<Position, Real> job = *given;
  const VoxelGrid<Real>& grid = job.grid;
  const Reals size{1, grid.size[0], grid.size[1], grid.size[2]};
  const Reals origin{0, grid.origin[0], grid.origin[1], grid.origin[2]};
  // Points outside these limits, which `Real` holds exactly, are left to the functor.
  const auto limit = [](std::int64_t cell) {
    constexpr std::int64_t most = std::int64_t{1} << (sizeof(Real) == sizeof(float) ? 23 : 30);
    return static_cast<Real>(std::clamp(cell, -most, most));
  };
  const Reals low = Reals{} + limit(grid.lowest);
  const Reals high =
      Reals{0, limit(grid.highest[0]), limit(grid.highest[1]), limit(grid.highest[2])} + 1;
  for (std::int64_t point = begin; point < end; ++point) {
    const Position* position = job.points.positions[point];
    const std::int64_t batch = job.points.batch_of(point);
    const auto along = [&](int axis) { return static_cast<Real>(position[axis]); };
    const Reals scaled = (Reals{0, along(0), along(1), along(2)} - origin) / size;
    const Quad fits = __builtin_convertvector((scaled >= low) & (scaled < high), Quad);
    if (!is_zero(~fits) || batch < 0 || batch > std::numeric_limits<std::int32_t>::max()) {
      (*given)(point);
      continue;
    }
    Quad cell = __builtin_convertvector(scaled, Quad);
    // A true comparison is -1.
    cell += __builtin_convertvector(__builtin_convertvector(cell, Reals) > scaled, Quad);
    cell[0] = static_cast<std::int32_t>(batch);
    quads(job.cells)[point] = cell;
  }
}

void find_bounds(const FindBounds* job, std::int64_t begin, std::int64_t end) {
  using Limits = std::numeric_limits<std::int32_t>;
  Quad low = Quad{} + Limits::max();
  Quad high = Quad{} + Limits::min();
  const std::int64_t last = std::min(end * FindBounds::rows_per_item, job->rows);
  for (std::int64_t row = begin * FindBounds::rows_per_item; row < last; ++row) {
    const Quad cell = quads(job->cells)[row];
    if (cell[0] == no_batch) continue;
    low = cell < low ? cell : low;
    high = cell > high ? cell : high;
  }
  if (low[0] > high[0]) return;
  for (int c = 0; c < max_columns; ++c) {
    const bool exists = c < quad_columns;
    CellSummary::raise(job->summary->low[c], ~CellSummary::high_form(exists ? low[c] : 0));
    CellSummary::raise(job->summary->high[c], CellSummary::high_form(exists ? high[c] : 0));
  }
}

void mark_starts(const MarkGroupStarts* given, std::int64_t begin, std::int64_t end) {
  const MarkGroupStarts job = *given;
  Quad previous = begin > 0 ? quads(job.cells)[job.order[begin - 1]] : Quad{no_batch};
  for (std::int64_t i = begin; i < end; ++i) {
    const Quad cell = quads(job.cells)[job.order[i]];
    job.marks[i] = int{cell[0] != no_batch} & int{!is_zero(cell ^ previous)};
    previous = cell;
  }
}

void write_groups(const WriteGroups* given, std::int64_t begin, std::int64_t end) {
  const WriteGroups job = *given;
  // Left to the functor: a group that began in another range, the last cell, and the rows without
  // one, which come after it.
  while (begin > 0 && begin < end && job.groups_so_far[begin] == job.groups_so_far[begin - 1]) {
    job(begin++);
  }
  while (begin < end && (end == job.rows || !job.cells.has_cell(job.order[end]))) job(--end);
  // Backwards, so that a group's first position is the last to write.
  for (std::int64_t i = end - 1; i >= begin; --i) {
    const std::int32_t row = job.order[i];
    const std::int32_t group = job.groups_so_far[i] - 1;
    job.group_of_row[row] = group;
    quads(job.distinct)[group] = quads(job.cells)[row];
    job.starts[group] = static_cast<std::int32_t>(i);
  }
}

/// Averages `width` neighbouring channels of a range of voxels. The loop is over points and has no
/// branch: each writes the mean so far, which the voxel's next point overwrites.
template <int width, class Position, class Term>
void average_channels(const AveragePoints<Position>& job, std::int64_t begin, std::int64_t end,
                      int first_channel, const Term& term) {
  const std::int32_t* starts = job.voxels.starts;
  double sums[width] = {};
  std::int64_t voxel = begin;
  const std::int32_t last = starts[end];
  for (std::int32_t i = starts[begin]; i < last; ++i) {
    const double weight = 1.0 / (i + 1 - starts[voxel]);
    const std::uint64_t ends = i + 1 == starts[voxel + 1] ? 1 : 0;
    float* means = job.means[voxel] + first_channel;
    for (int c = 0; c < width; ++c) sums[c] += term(job.voxels.order[i], voxel, c);
    for (int c = 0; c < width; ++c) means[c] = static_cast<float>(sums[c] * weight);
    for (double& sum : sums) sum = bit_cast<double>(bit_cast<std::uint64_t>(sum) & (ends - 1));
    voxel += static_cast<std::int64_t>(ends);
  }
}

template <class Position>
void average(const AveragePoints<Position>* given, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t block = 128;
  const AveragePoints<Position> job = *given;
  for (; begin < end; begin += block) {
    const std::int64_t stop = std::min(end, begin + block);
    for (std::int32_t i = job.voxels.starts[begin]; i < job.voxels.starts[stop]; ++i) {
      __builtin_prefetch(job.features[job.voxels.order[i]]);
      if (job.offsets > 0) __builtin_prefetch(job.positions[job.voxels.order[i]]);
    }
    const auto offset = [&](auto... arguments) { return job.offset(arguments...); };
    if (job.offsets > 0) average_channels<3>(job, begin, stop, job.first_offset, offset);
    int first = 0;
    const auto feature = [&](std::int32_t point, std::int64_t /*voxel*/, int c) -> double {
      return job.features[point][first + c];
    };
    // The features before the offsets, then those after them.
    for (const int shift : {0, job.offsets}) {
      const int last = shift < job.offsets ? job.first_offset : job.channels - job.offsets;
      for (; first + 4 <= last; first += 4)
        average_channels<4>(job, begin, stop, shift + first, feature);
      for (; first < last; ++first) average_channels<1>(job, begin, stop, shift + first, feature);
    }
  }
}

/// Packs a filter in pairs, as a step of training does for every layer. Whole runs need no tests.
void pack_pairs(const PackFilter<float, BFloat16>* given, std::int64_t begin, std::int64_t end) {
  constexpr int run = amx_filter_layout.panel;
  const PlainFilter plain = given->plain;
  const int runs = given->layout.padded_in(plain.in_channels);
  const int panels = given->layout.panels(plain.out_channels);
  for (std::int64_t panel = begin / runs, item = begin; item < end; ++panel) {
    const float* weights =
        static_cast<const float*>(plain.weights) + panel / panels * plain.tap_stride;
    const std::int64_t first_out = panel % panels * run;
    for (; item < std::min(end, (panel + 1) * runs); ++item) {
      const std::int64_t in = (item - panel * runs) / 2 * 2;
      const std::int64_t out = first_out + item % 2 * (run / 2);
      if (in + 2 > plain.in_channels || out + run / 2 > plain.out_channels) {
        (*given)(item);
        continue;
      }
      const float* source = weights + in * plain.in_stride + out * plain.out_stride;
      float values[run];
      for (std::int64_t i = 0; i < run / 2; ++i) {
        values[2 * i] = source[i * plain.out_stride];
        values[2 * i + 1] = source[i * plain.out_stride + plain.in_stride];
      }
#pragma GCC unroll 1
      for (int i = 0; i < run; ++i) given->packed[item * run + i] = BFloat16(values[i]);
    }
  }
}

/// Each returns whether it did the job.
struct FasterLoops {
  std::int64_t count;

  template <auto loop, class Functor>
  bool run_in_3d(const Functor& functor, const CellArray& cells) const {
    return cells.columns == quad_columns && run_loop<loop>(functor);
  }

  template <auto loop, class Functor>
  bool run_loop(const Functor& functor) const {
    for_each_range(
        count, operations_per_range / Functor::cost,
        [&](std::int64_t begin, std::int64_t end) { vectorised<loop>()(&functor, begin, end); });
    return true;
  }

  template <class Position, class Real>
  bool operator()(const QuantizePoints<Position, Real>& job) const {
    return !job.grid.rounds_to_nearest && run_in_3d<quantize<Position, Real>>(job, job.cells);
  }
  template <class Position>
  bool operator()(const AveragePoints<Position>& job) const {
    const bool is_whole_cloud = job.earlier_voxels == 0 && job.means.values != nullptr;
    const bool has_no_gaps =
        job.voxels.ends == job.voxels.starts + 1 && job.max_points == INT32_MAX;
    return is_whole_cloud && has_no_gaps && run_in_3d<average<Position>>(job, job.voxels.cells);
  }
  bool operator()(const FindBounds& job) const { return run_in_3d<find_bounds>(job, job.cells); }
  bool operator()(const MarkGroupStarts& job) const {
    return run_in_3d<mark_starts>(job, job.cells);
  }
  bool operator()(const WriteGroups& job) const { return run_in_3d<write_groups>(job, job.cells); }
  bool operator()(const UnlinkEntries& job) const { return run_loop<unlink_entries>(job); }
  bool operator()(const LinkEdges& job) const { return run_loop<link_edges>(job); }
  bool operator()(const PackFilter<float, BFloat16>& job) const {
    return job.layout.paired_multiple > 0 && run_loop<pack_pairs>(job);
  }
  bool operator()(const LookUpTaps& job) const {
    look_up_taps(job);
    return true;
  }
  template <class Functor>
  bool operator()(const Functor& /*other*/) const {
    return false;
  }
};

}  // namespace

void run_geometry(const Stream& stream, const GeometryJob& job) {
  if (!std::visit(FasterLoops{job.count}, job.functor)) run(stream, job);
}

}  // namespace pumice::detail::cpu_target
