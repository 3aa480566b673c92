#include "backends/cpu/geometry/tree_search.hpp"

#include <algorithm>
#include <cmath>

#include <pumice/tensor.hpp>

#include "core/threads.hpp"
#include "kernels/launch.hpp"
#include "kernels/search/job.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/geometry/tree_search.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/geometry/candidates-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

/// Gathers the points within a limit, and cuts them down to `k` whenever they pass twice that. Each
/// cut tightens the limit.
template <class Real>
class NearestGuide {
 public:
  static std::int64_t room_for(std::int64_t k) { return round_up(2 * k + 2 * tree_width, 64); }

  HWY_INLINE NearestGuide(const NearestSearch<Real>& job, VectorProbe<Real>& probe, Real* distances,
                          std::int32_t* indices)
      : job_(job), probe_(probe), distances_(distances), indices_(indices) {}

  /// Leaves the nearest in order, and gives their number.
  HWY_INLINE std::int64_t search(bool has_tight_limit) {
    const TreeView<Real>& tree = job_.search.tree;
    const std::int64_t plenty = 2 * std::int64_t{job_.k} + tree_width / 2;
    std::int64_t enough = has_tight_limit ? plenty : job_.k;
    std::int64_t count = 0;
    TreeWalk<Real> walk(tree, probe_.slots(), *this);
    for (std::int32_t leaf = walk.next(*this); leaf >= 0; leaf = walk.next(*this)) {
      HWY_ALIGN Real found[tree_width];
      const std::uint32_t lanes =
          probe_.to_points(tree.leaf(leaf), found) & walk.lanes_of_leaf(leaf);
      if (job_.ranks_by_index) std::fill_n(found, tree_width, Real{0});
      store_chosen(found, lanes, distances_ + count);
      store_chosen(tree.indices + leaf * tree_width, lanes, indices_ + count);
      count += std::popcount(lanes);
      if (count < enough) continue;
      sort_nearest(distances_, indices_, count, job_.k);
      count = job_.k;
      enough = plenty;
      worst_ = {distances_[count - 1], indices_[count - 1]};
      if (!job_.ranks_by_index) probe_.limit = worst_.distance;
    }
    sort_nearest(distances_, indices_, count, job_.k);
    return std::min<std::int64_t>(count, job_.k);
  }

  std::uint32_t open(const TreeNode<Real>& node, int depth, std::uint32_t lanes) {
    lanes &= probe_.to_boxes(node, boxes_[depth]);
    if (job_.ranks_by_index) std::fill_n(boxes_[depth], tree_width, Real{0});
    return lanes;
  }

  int take(const TreeNode<Real>& node, int depth, std::uint32_t& lanes) const {
    const Real* boxes = boxes_[depth];
    while (lanes != 0) {
      int lane = std::countr_zero(lanes);
      for (std::uint32_t rest = lanes & (lanes - 1); rest != 0; rest &= rest - 1) {
        const int other = std::countr_zero(rest);
        lane = boxes[other] < boxes[lane] ? other : lane;
      }
      if (boxes[lane] > worst_.distance) break;
      lanes ^= 1U << lane;
      const bool loses_tie =
          boxes[lane] == worst_.distance && node.least_index[lane] > worst_.index;
      if (!loses_tie && !probe_.skips_box(node, lane)) return lane;
    }
    return -1;
  }

 private:
  const NearestSearch<Real>& job_;
  VectorProbe<Real>& probe_;
  Real* distances_;
  std::int32_t* indices_;
  Neighbor<Real> worst_ = no_neighbor<Real>;
  HWY_ALIGN Real boxes_[7][tree_width];
};

template <class Real>
[[gnu::flatten]] void find_nearest(const NearestSearch<Real>& given, std::int64_t begin,
                                   std::int64_t end, Real* distances, std::int32_t* indices) {
  const NearestSearch<Real> job = given;
  const bool guesses = !job.ranks_by_index && job.search.tree.axes == tree_axes;
  Position<Real> last{};
  Real last_reach = infinity<Real>;
  for (std::int64_t item = begin; item < end; ++item) {
    VectorProbe<Real> probe(job.search, item);
    // The last query's neighbours bound this one's, unless it may not have those.
    const Real limit = probe.limit;
    const Real guess = reach_from(last, last_reach, probe.at, job.search.norm);
    std::int64_t count = 0;
    for (bool has_guess = guesses && guess < limit;; has_guess = false) {
      probe.limit = has_guess ? guess : limit;
      count = NearestGuide<Real>(job, probe, distances, indices).search(has_guess);
      if (count == job.k || !has_guess) break;
    }
    last = probe.at;
    last_reach = count == job.k ? distances[count - 1] : infinity<Real>;

    const std::int64_t first = std::int64_t{probe.query} * job.k;
    std::copy_n(distances, count, job.distances + first);
    std::copy_n(indices, count, job.indices + first);
    for (std::int64_t i = first + count; i < first + job.k; ++i) {
      job.distances[i] = infinity<Real>;
      job.indices[i] = -1;
    }
    job.counts[probe.query] = static_cast<std::int32_t>(count);
  }
}

template <class Real>
struct WithinGuide {
  const VectorProbe<Real>& probe;

  std::uint32_t open(const TreeNode<Real>& node, int /*depth*/, std::uint32_t lanes) const {
    HWY_ALIGN Real unused[tree_width];
    return lanes & probe.to_boxes(node, unused);
  }
  int take(const TreeNode<Real>& node, int /*depth*/, std::uint32_t& lanes) const {
    while (lanes != 0) {
      const int lane = std::countr_zero(lanes);
      lanes &= lanes - 1;
      if (!probe.skips_box(node, lane)) return lane;
    }
    return -1;
  }
};

/// Stores the chosen values, and nothing after them, where another thread's row may lie.
template <class T>
HWY_INLINE void store_only_chosen(const T* values, std::uint32_t lanes, T* target) {
  const LaneTag<T> tag;
  HWY_ALIGN T packed[2 * tree_width];
  store_chosen(values, lanes, packed);
  const int count = std::popcount(lanes);
  for (int i = 0; i < tree_width; i += lanes_at_once<T>) {
    hn::StoreN(hn::Load(tag, packed + i), tag, target + i, std::max(count - i, 0));
  }
}

template <class Real>
[[gnu::flatten]] void find_within(const FindWithin<Real>& given, std::int64_t begin,
                                  std::int64_t end) {
  const FindWithin<Real> job = given;
  const TreeView<Real>& tree = job.search.tree;
  for (std::int64_t item = begin; item < end; ++item) {
    const VectorProbe<Real> probe(job.search, item);
    WithinGuide<Real> guide{probe};
    TreeWalk<Real> walk(tree, job.slots_to_visit(probe), guide);
    std::int64_t next = job.indices != nullptr ? job.splits[probe.query] : 0;
    for (std::int32_t leaf = walk.next(guide); leaf >= 0; leaf = walk.next(guide)) {
      HWY_ALIGN Real found[tree_width];
      const std::uint32_t lanes =
          probe.to_points(tree.leaf(leaf), found) & walk.lanes_of_leaf(leaf);
      if (job.indices != nullptr) {
        store_only_chosen(tree.indices + leaf * tree_width, lanes, job.indices + next);
      }
      if (job.distances != nullptr) store_only_chosen(found, lanes, job.distances + next);
      next += std::popcount(lanes);
    }
    if (job.indices == nullptr) job.set_count(probe, next);
    if (job.distances == nullptr || !job.normalizes) continue;
    for (std::int64_t edge = job.splits[probe.query]; edge < next; ++edge) {
      job.distances[edge] = job.reported(probe, job.distances[edge]);
    }
  }
}

template <class Real>
void sort_rows(const SortNeighbors<Real>& job, std::int64_t begin, std::int64_t end) {
  for (std::int64_t query = begin; query < end; ++query) {
    const std::int64_t first = job.splits[query];
    const std::int64_t count = job.splits[query + 1] - first;
    sort_nearest(job.distances + first, job.indices + first, count, count);
  }
}

/// Follows the curve for a vector of cells at a time.
template <class Real>
[[gnu::flatten]] void make_keys(const MakeSlotKeys<Real>& given, std::int64_t begin,
                                std::int64_t end) {
  const MakeSlotKeys<Real> job = given;
  constexpr int block = 64;
  for (; begin < end; begin += block) {
    const auto count = static_cast<int>(std::min<std::int64_t>(block, end - begin));
    HWY_ALIGN std::uint32_t cells[tree_axes][block] = {};
    for (int i = 0; i < count; ++i) {
      std::uint32_t cell[tree_axes];
      job.find_cell(begin + i, cell);
      for (int a = 0; a < tree_axes; ++a) cells[a][i] = cell[a];
    }
    for (int level = job.bits - 1; level > 0; --level) {
      for (int i = 0; i < block; ++i) {
        std::uint32_t words[] = {cells[0][i], cells[1][i], cells[2][i]};
        turn_hilbert_level(words, level);
        for (int a = 0; a < tree_axes; ++a) cells[a][i] = words[a];
      }
    }
    for (int i = 0; i < count; ++i) {
      std::uint32_t words[] = {cells[0][i], cells[1][i], cells[2][i]};
      decode_gray(words);
      job.store(begin + i, words);
    }
  }
}

/// Each overload gives false if the portable kernel is to run instead.
struct SearchLoops {
  static constexpr std::int64_t items_per_task = 256;
  std::int64_t count;

  /// Tasks go to threads as they fall idle, since dense places take longer.
  template <class Loop>
  bool run_in_tasks(const Loop& loop) const {
    for_each_task(ceil_div(count, items_per_task), threads, [&](std::int64_t task, int slot) {
      loop(task * items_per_task, std::min((task + 1) * items_per_task, count), slot);
    });
    return true;
  }

  template <class Real, int capacity>
  bool operator()(const FindNearest<Real, capacity>& job) const {
    const std::int64_t room = NearestGuide<Real>::room_for(std::min(job.k, job.search.points));
    const Tensor distances = empty({threads, room}, dtype_of<Real>());
    const Tensor indices = empty({threads, room}, DType::int32);
    return run_in_tasks([&](std::int64_t begin, std::int64_t end, int slot) {
      find_nearest<Real>(job, begin, end, distances.data<Real>() + slot * room,
                         indices.data<std::int32_t>() + slot * room);
    });
  }
  template <class Real>
  bool operator()(const FindWithin<Real>& job) const {
    return run_in_tasks([&](auto begin, auto end, int /*slot*/) { find_within(job, begin, end); });
  }
  template <class Real>
  bool operator()(const SortNeighbors<Real>& job) const {
    return run_in_tasks([&](auto begin, auto end, int /*slot*/) { sort_rows(job, begin, end); });
  }
  template <class Real>
  bool operator()(const MakeSlotKeys<Real>& job) const {
    return run_in_tasks([&](auto begin, auto end, int /*slot*/) { make_keys(job, begin, end); });
  }
  template <class Functor>
  bool operator()(const Functor& /*other*/) const {
    return false;
  }

  int threads =
      static_cast<int>(std::min<std::int64_t>(num_threads(), ceil_div(count, items_per_task)));
};

bool try_search(const SearchJob& job) { return std::visit(SearchLoops{job.count}, job.functor); }

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail::cpu_target {

HWY_EXPORT(try_search);

void run_search(const Stream& stream, const SearchJob& job) {
  if (!HWY_DISPATCH_TABLE(try_search)[loop_target().index](job)) run(stream, job);
}

}  // namespace pumice::detail::cpu_target
#endif
