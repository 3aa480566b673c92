// A warp walks the tree for one query, with a lane for each box of a node or point of a leaf. With
// a thread for each query, a warp would wait for the longest of 32 different walks.

#include <algorithm>

#include "backends/cuda/conv/ptx.cuh"
#include "backends/cuda/tree_search.hpp"
#include "kernels/launch.hpp"
#include "kernels/search/job.hpp"

namespace pumice::detail::cuda_target {
namespace {

constexpr int block_warps = 2;
constexpr int block_threads = block_warps * warp_size;

/// The warp's upper half repeats the lower.
__device__ int tree_lane() { return static_cast<int>(threadIdx.x) % tree_width; }

__device__ int first_of(std::uint32_t lanes) { return __ffs(static_cast<int>(lanes)) - 1; }

template <class Real>
__device__ Neighbor<Real> held_by(int lane, Neighbor<Real> own) {
  return {__shfl_sync(~0U, own.distance, lane), __shfl_sync(~0U, own.index, lane)};
}

/// The best `k` so far, sorted, at the end of a list of which each lane holds `Entries` in a row.
template <class Real, int Entries>
class WarpNeighbors {
 public:
  __device__ explicit WarpNeighbors(int k) : first_rank_((lane() - warp_size) * Entries + k) {
#pragma unroll
    for (int i = 0; i < Entries; ++i) {
      entries_[i] = {first_rank_ + i < 0 ? -1 : infinity<Real>, no_point};
    }
  }

  __device__ Neighbor<Real> worst() const { return held_by(warp_size - 1, entries_[Entries - 1]); }

  __device__ void insert(Neighbor<Real> neighbor) {
    Neighbor<Real> before_own = held_by(lane() - 1, entries_[Entries - 1]);
    if (lane() == 0) before_own.distance = -1;
#pragma unroll
    for (int i = Entries - 1; i >= 0; --i) {
      const Neighbor<Real> before = i > 0 ? entries_[greater(i - 1, 0)] : before_own;
      const Neighbor<Real> later = neighbor < before ? before : neighbor;
      if (neighbor < entries_[i]) entries_[i] = later;
    }
  }

  /// Gives the number of neighbours.
  __device__ int write(Real* distances, std::int32_t* indices) const {
    int count = 0;
#pragma unroll
    for (int i = 0; i < Entries; ++i) {
      const bool is_found = entries_[i].index != no_point;
      count += __popc(__ballot_sync(~0U, is_found));
      if (first_rank_ + i < 0) continue;
      distances[first_rank_ + i] = entries_[i].distance;
      indices[first_rank_ + i] = is_found ? entries_[i].index : -1;
    }
    return count;
  }

 private:
  __device__ static int lane() { return static_cast<int>(threadIdx.x) % warp_size; }

  int first_rank_;
  Neighbor<Real> entries_[Entries];
};

/// Visits the likeliest box first, and remembers each open node's distances.
template <class Real>
struct NearestGuide {
  struct Box {
    /// Negative if it holds no neighbour.
    Real distance;
    std::uint32_t rank;
  };
  static constexpr int most_depth = 7;

  const Probe<Real>& probe;
  bool ranks_by_index;
  Neighbor<Real> worst;

  __device__ static Box& own_box(int depth) {
    __shared__ Box boxes[most_depth][block_threads];
    return boxes[depth][threadIdx.x];
  }

  __device__ std::uint32_t open(const TreeNode<Real>& node, int depth, std::uint32_t lanes) const {
    const Real distance = probe.to_box(node, tree_lane());
    if (ranks_by_index) {
      own_box(depth) = {lesser(distance, Real{0}),
                        static_cast<std::uint32_t>(node.least_index[tree_lane()])};
    } else {
      // Boxes overlap, and a wide one that merely contains the query is a poor start.
      const auto rank = static_cast<float>(distance + probe.to_middle(node, tree_lane()) / 4);
      own_box(depth) = {distance, __float_as_uint(rank)};
    }
    return lanes & __ballot_sync(~0U, distance >= 0);
  }

  __device__ int take(const TreeNode<Real>& node, int depth, std::uint32_t& lanes) const {
    const Box box = own_box(depth);
    lanes &= __ballot_sync(~0U, box.distance <= worst.distance);
    if (__any_sync(~0U, box.distance == worst.distance)) {
      const Neighbor<Real> best{box.distance, node.least_index[tree_lane()]};
      lanes &= __ballot_sync(~0U, best < worst);
    }
    if (lanes == 0) return -1;
    const std::uint32_t rank = (lanes >> tree_lane() & 1) != 0 ? box.rank : ~0U;
    const int chosen = first_of(lanes & __ballot_sync(~0U, rank == least_in_warp(rank)));
    lanes ^= 1U << chosen;
    return chosen;
  }
};

/// Item: a run of queries. For `k` up to `Entries` for each lane.
template <class Real, int Entries>
struct NearestInWarp : NearestSearch<Real> {
  std::int64_t queries;
  int run_length;

  __device__ void operator()(std::int64_t item) const {
    const bool guesses = !this->ranks_by_index && this->search.tree.axes == tree_axes;
    Position<Real> last{};
    Real last_reach = infinity<Real>;
    const std::int64_t end = lesser((item + 1) * run_length, queries);
    for (std::int64_t place = item * run_length; place < end;) {
      Probe<Real> probe(this->search, place);
      // The last query's neighbours bound this one's, unless it may not have those.
      const Real guess = reach_from(last, last_reach, probe.at, this->search.norm);
      const bool has_guess = guesses && guess < probe.limit;
      if (has_guess) probe.limit = guess;
      last = probe.at;
      last_reach = find(probe);
      if (!has_guess || last_reach < infinity<Real>) ++place;
    }
  }

  /// Gives the distance of the last of `k` neighbours, or infinity if there are fewer.
  __device__ Real find(const Probe<Real>& probe) const {
    const TreeView<Real>& tree = this->search.tree;
    WarpNeighbors<Real, Entries> best(this->k);
    NearestGuide<Real> guide{probe, this->ranks_by_index, best.worst()};
    TreeWalk<Real> walk(tree, probe.slots(), guide);
    for (std::int32_t leaf = walk.next(guide); leaf >= 0; leaf = walk.next(guide)) {
      const Real distance = probe.to_point(tree.leaf(leaf), tree_lane());
      const Neighbor<Real> point{this->ranks_by_index ? 0 : distance,
                                 tree.indices[leaf * tree_width + tree_lane()]};
      const bool is_better = point < guide.worst;
      std::uint32_t lanes = __ballot_sync(~0U, distance >= 0 && is_better);
      if (lanes == 0) continue;
      for (lanes &= walk.lanes_of_leaf(leaf); lanes != 0; lanes &= lanes - 1) {
        best.insert(held_by(first_of(lanes), point));
      }
      guide.worst = best.worst();
    }
    const std::int64_t first = std::int64_t{probe.query} * this->k;
    const int count = best.write(this->distances + first, this->indices + first);
    if (threadIdx.x % warp_size == 0) this->counts[probe.query] = count;
    return guide.worst.distance;
  }
};

template <class Real>
struct WithinInWarp : FindWithin<Real> {
  struct Guide : FindWithin<Real>::Guide {
    __device__ std::uint32_t open(const TreeNode<Real>& node, int /*depth*/,
                                  std::uint32_t lanes) const {
      return lanes & __ballot_sync(~0U, this->probe.to_box(node, tree_lane()) >= 0);
    }
  };

  __device__ void operator()(std::int64_t item) const {
    const TreeView<Real>& tree = this->search.tree;
    const Probe<Real> probe(this->search, item);
    Guide guide{{probe}};
    // The tally may change between two lanes' readings.
    const SlotRange own = this->slots_to_visit(probe);
    TreeWalk<Real> walk(tree, {__shfl_sync(~0U, own.begin, 0), __shfl_sync(~0U, own.end, 0)},
                        guide);
    const std::uint32_t own_bit = 1U << threadIdx.x % warp_size;
    std::int64_t next = this->indices != nullptr ? this->splits[probe.query] : 0;
    for (std::int32_t leaf = walk.next(guide); leaf >= 0; leaf = walk.next(guide)) {
      const Real distance = probe.to_point(tree.leaf(leaf), tree_lane());
      const std::uint32_t near = walk.lanes_of_leaf(leaf) & __ballot_sync(~0U, distance >= 0);
      if (this->indices != nullptr && (near & own_bit) != 0) {
        const std::int64_t edge = next + __popc(near & (own_bit - 1));
        this->indices[edge] = tree.indices[leaf * tree_width + tree_lane()];
        if (this->distances != nullptr) this->distances[edge] = this->reported(probe, distance);
      }
      next += __popc(near);
    }
    if (this->indices == nullptr && own_bit == 1) this->set_count(probe, next);
  }
};

template <class Search>
__global__ void __launch_bounds__(block_threads)
    search_in_warps(std::int64_t count, const __grid_constant__ Search search) {
  // The shuffle tells the compiler that the whole warp takes the same branches.
  const unsigned warp = __shfl_sync(~0U, threadIdx.x / warp_size, 0);
  const std::int64_t item = std::int64_t{blockIdx.x} * block_warps + warp;
  follow_previous_kernel();
  if (item < count) search(item);
}

template <class Search>
void launch_warps(const Stream& stream, std::int64_t count, const Search& search) {
  launch_overlapping<search_in_warps<Search>>(stream, ceil_div(count, block_warps), block_threads,
                                              count, search);
}

template <class Functor>
void start(const Stream& stream, const SearchJob& job, const Functor& /*functor*/) {
  run(stream, job);
}

template <class Real, int capacity>
void start(const Stream& stream, const SearchJob& job, const FindNearest<Real, capacity>& find) {
  if (find.k > 4 * warp_size) return run(stream, job);
  // Runs save work, but only once there are warps enough to fill the GPU.
  const auto length = static_cast<int>(std::clamp<std::int64_t>(job.count >> 14, 1, 8));
  const std::int64_t runs = ceil_div(job.count, length);
  if (find.k <= warp_size) {
    launch_warps(stream, runs, NearestInWarp<Real, 1>{find, job.count, length});
  } else {
    launch_warps(stream, runs, NearestInWarp<Real, 4>{find, job.count, length});
  }
}

template <class Real>
void start(const Stream& stream, const SearchJob& job, const FindWithin<Real>& find) {
  launch_warps(stream, job.count, WithinInWarp<Real>{find});
}

}  // namespace

void run_search(const Stream& stream, const SearchJob& job) {
  std::visit([&](const auto& functor) { start(stream, job, functor); }, job.functor);
}

}  // namespace pumice::detail::cuda_target
