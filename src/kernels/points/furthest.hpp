#pragma once

// Furthest point sampling. A cloud's points lie along a space-filling curve, under a tree of boxes.
// Each box knows the greatest distance from one of its points to the samples so far. A new sample
// visits only the boxes that are nearer than that, and the root then names the next sample.

#include <limits>

#include <pumice/stream.hpp>

#include "core/elements.hpp"
#include "kernels/algebra/team.hpp"
#include "kernels/bits.hpp"
#include "kernels/geometry/voxels.hpp"

namespace pumice::detail {

/// Item: a point. Its key is its batch, above its place along a Z-order curve through its cloud.
template <class Real>
struct KeyPointsAlongCurve {
  static constexpr int most_bits = 21;
  BatchedPoints<Real> points;
  /// [batches, 3]: each cloud's bounds.
  RowArray<const Real> low;
  RowArray<const Real> high;
  /// For each axis.
  int bits;
  std::uint64_t* keys;
  std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t point) const {
    const std::int64_t batch = points.batch_of(point);
    Real side = 0;
    for (int axis = 0; axis < 3; ++axis) side = greater(side, high[batch][axis] - low[batch][axis]);
    const auto last = static_cast<Real>((1 << bits) - 1);
    const Real scale = last / side;
    std::uint64_t key = static_cast<std::uint64_t>(batch) << 3 * bits;
    for (int axis = 0; axis < 3; ++axis) {
      const Real scaled = (points.positions[point][axis] - low[batch][axis]) * scale;
      // In this order, NaN becomes 0.
      key |= spread_bits(static_cast<std::uint32_t>(lesser(last, greater(Real{0}, scaled))))
             << axis;
    }
    keys[point] = key;
    rows[point] = static_cast<std::int32_t>(point);
  }
};

/// The shape of a cloud's tree. Its nodes are numbered level by level, from the leaves at level 0.
struct SampleTree {
  static constexpr int fan_bits = 5;
  static constexpr int fan = 1 << fan_bits;
  static constexpr int most_levels = 7;

  std::int32_t first_point;
  std::int32_t points;
  std::int32_t first_sample;
  std::int32_t samples;
  std::int64_t first_node;

  /// For a cloud with points.
  PUMICE_HD int nodes_at(int level) const {
    return static_cast<int>((std::int64_t{points} - 1) >> fan_bits * (level + 1)) + 1;
  }
  PUMICE_HD int root_level() const {
    int level = 0;
    while (nodes_at(level) > 1) ++level;
    return level;
  }
  PUMICE_HD int nodes() const {
    int count = 0;
    for (int level = root_level(); level >= 0; --level) count += nodes_at(level);
    return count;
  }
};

/// A point and its squared distance to the nearest sample. The distance is held as its bits, which
/// order as it does, since compilers vectorise the maximum only of integers.
template <class Real>
struct Candidate {
  using Bits = std::make_signed_t<Word<sizeof(Real)>>;
  /// That of padding, and of a point that is not finite.
  static constexpr Bits no_distance = -1;

  Bits distance;
  std::int32_t point;
};

/// The boxes of a node's children, and the furthest point in each. A leaf's children are points.
template <class Real>
struct alignas(64) SampleNode {
  static constexpr int fan = SampleTree::fan;
  using Bits = typename Candidate<Real>::Bits;

  Real low[3][fan];
  Bits distance[fan];
  std::int32_t point[fan];
  Real high[3][fan];
  /// Nodes a power of two apart would compete for a few sets of a cache.
  char gap[64];

  /// The lowest point wins a tie.
  PUMICE_HD Candidate<Real> furthest() const {
    Candidate<Real> best{Candidate<Real>::no_distance, INT32_MAX};
    for (const Bits own : distance) best.distance = greater(best.distance, own);
    for (int i = 0; i < fan; ++i) {
      best.point = lesser(best.point, point[i] | (distance[i] == best.distance ? 0 : INT32_MAX));
    }
    return best;
  }
  PUMICE_HD void set(int child, Candidate<Real> candidate) {
    distance[child] = candidate.distance;
    point[child] = candidate.point;
  }
};

/// Takes the samples from `begin` up to `end` of each cloud. The trees are built when `begin` is 0.
template <class Real>
struct SampleFurthest {
  RowArray<const Real> positions;
  /// The points of each cloud in turn, along its curve.
  const std::int32_t* order;
  const SampleTree* trees;
  SampleNode<Real>* nodes;
  /// As long as `nodes`: for each level, the nodes that the latest sample reaches.
  std::int32_t* reached;
  /// Whether a sample is counted from its own cloud's first point.
  bool counts_within_cloud;
  std::int32_t* samples;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// What a team shares while it samples a cloud.
template <class Real>
struct SamplerMemory {
  Candidate<Real> next;
  int reached[SampleTree::most_levels];
};

/// One member's part in sampling a cloud. A team of several also has `claim(counter)`, which
/// increments a counter in its memory atomically, and returns the earlier value.
template <class Real, class Team>
class FurthestSampler {
 public:
  PUMICE_HD FurthestSampler(Team team, const SampleFurthest<Real>& job, std::int64_t cloud,
                            SamplerMemory<Real>& memory)
      : team_(team),
        job_(job),
        memory_(memory),
        tree_(job.trees[cloud]),
        nodes_(job.nodes + tree_.first_node),
        reached_(job.reached + tree_.first_node) {}

  PUMICE_HD void run() const {
    if (job_.begin >= tree_.samples) return;
    const int top = tree_.root_level();
    const int root = tree_.nodes() - 1;
    if (job_.begin == 0) build(top);
    if (team_.rank() == 0) {
      memory_.next = nodes_[root].furthest();
      for (int level = 0; level <= top; ++level) memory_.reached[level] = level == top ? 1 : 0;
      reached_[root] = 0;
    }
    team_.meet();

    const std::int32_t origin = job_.counts_within_cloud ? tree_.first_point : 0;
    const std::int64_t end = lesser<std::int64_t>(job_.end, tree_.samples);
    for (std::int64_t sample = job_.begin; sample < end; ++sample) {
      const Candidate<Real> next = memory_.next;
      if (team_.rank() == 0) job_.samples[tree_.first_sample + sample] = next.point - origin;
      if (next.distance <= 0) continue;
      const Real* position = job_.positions[next.point];
      descend({position[0], position[1], position[2]}, top, root);
      ascend(top);
    }
  }

 private:
  using Node = SampleNode<Real>;
  using Bits = typename Node::Bits;
  static constexpr int fan = SampleTree::fan;
  /// The children that a member takes at once. One that is alone takes them in vectors.
  static constexpr int width = Team::size == 1 ? fan : 1;
  static constexpr int parts = fan / width;
  static constexpr Real infinity = std::numeric_limits<Real>::infinity();

  struct Position {
    Real x, y, z;
  };

  PUMICE_HD static Bits squared_length(Real x, Real y, Real z) {
    return bit_cast<Bits>(x * x + y * y + z * z);
  }

  PUMICE_HD void build(int top) const {
    for (int i = team_.rank(); i < tree_.nodes_at(0) * fan; i += Team::size) {
      const bool exists = i < tree_.points;
      const std::int32_t point = job_.order[tree_.first_point + (exists ? i : 0)];
      const Real* position = job_.positions[point];
      bool counts = exists;
      for (int axis = 0; axis < 3; ++axis) counts &= is_finite_number(position[axis]);
      Node& leaf = nodes_[i / fan];
      for (int axis = 0; axis < 3; ++axis) {
        leaf.low[axis][i % fan] = counts ? position[axis] : +infinity;
        leaf.high[axis][i % fan] = counts ? position[axis] : -infinity;
      }
      leaf.set(i % fan, {counts ? bit_cast<Bits>(+infinity) : Candidate<Real>::no_distance, point});
    }
    team_.meet();
    for (int level = 1, first_child = 0; level <= top; ++level) {
      const int children = tree_.nodes_at(level - 1);
      for (int i = team_.rank(); i < tree_.nodes_at(level) * fan; i += Team::size) {
        enclose(nodes_[first_child + children + i / fan], i % fan,
                i < children ? nodes_ + first_child + i : nullptr);
      }
      first_child += children;
      team_.meet();
    }
  }

  /// `child` is null for padding.
  PUMICE_HD static void enclose(Node& parent, int lane, const Node* child) {
    for (int axis = 0; axis < 3; ++axis) {
      Real low = infinity;
      Real high = -infinity;
      for (int i = 0; child != nullptr && i < fan; ++i) {
        low = lesser(low, child->low[axis][i]);
        high = greater(high, child->high[axis][i]);
      }
      parent.low[axis][lane] = low;
      parent.high[axis][lane] = high;
    }
    parent.set(lane, child != nullptr ? child->furthest()
                                      : Candidate<Real>{Candidate<Real>::no_distance, INT32_MAX});
  }

  /// Lists the nodes that the sample reaches, and lowers the distances in those that are leaves.
  /// Rounding is monotonic, so a box never seems further than a point in it.
  PUMICE_HD void descend(const Position at, int top, int first) const {
    for (int level = top; level > 0; --level) {
      const int first_child = first - tree_.nodes_at(level - 1);
      const int items = memory_.reached[level] * parts;
      for (int item = team_.rank(); item < items; item += Team::size) {
        const int number = reached_[first + item / parts];
        const int lane = item % parts * width;
        for (std::uint32_t near = near_children(nodes_[first + number], lane, at); near != 0;
             near &= near - 1) {
          reached_[first_child + claim(memory_.reached[level - 1])] =
              number * fan + lane + count_bits(~near & (near - 1));
        }
      }
      first = first_child;
      team_.meet();
    }
    const int items = memory_.reached[0] * parts;
    for (int item = team_.rank(); item < items; item += Team::size) {
      Node& leaf = nodes_[reached_[item / parts]];
      const int lane = item % parts * width;
      for (int i = lane; i < lane + width; ++i) {
        const Bits distance =
            squared_length(leaf.low[0][i] - at.x, leaf.low[1][i] - at.y, leaf.low[2][i] - at.z);
        leaf.distance[i] = lesser(leaf.distance[i], distance);
      }
    }
    team_.meet();
  }

  /// A bit for each of `width` children in which the sample may lower a distance.
  PUMICE_HD static std::uint32_t near_children(const Node& node, int lane, const Position at) {
    std::uint32_t near = 0;
    for (int i = 0; i < width; ++i) {
      const auto gap = [&](int axis, Real position) {
        return greater(node.low[axis][lane + i], lesser(position, node.high[axis][lane + i])) -
               position;
      };
      const Bits distance = squared_length(gap(0, at.x), gap(1, at.y), gap(2, at.z));
      // Apart from the shift, inside which GCC's UBSan would miscompile the index.
      const std::uint32_t is_near = distance < node.distance[lane + i] ? 1U : 0U;
      near |= is_near << i;
    }
    return near;
  }

  /// Passes the furthest point of each node that was reached to its parent, and empties the lists.
  PUMICE_HD void ascend(int top) const {
    int first = 0;
    for (int level = 0; level < top; ++level) {
      const int first_parent = first + tree_.nodes_at(level);
      const int items = memory_.reached[level];
      for (int item = team_.rank(); item < items; item += Team::size) {
        const int number = reached_[first + item];
        nodes_[first_parent + number / fan].set(number % fan, nodes_[first + number].furthest());
      }
      first = first_parent;
      team_.meet();
      if (team_.rank() == 0) memory_.reached[level] = 0;
    }
    if (team_.rank() == 0) memory_.next = nodes_[first].furthest();
    team_.meet();
  }

  PUMICE_HD int claim(int& counter) const {
    if constexpr (Team::size == 1) {
      return counter++;
    } else {
      return team_.claim(counter);
    }
  }

  Team team_;
  const SampleFurthest<Real>& job_;
  SamplerMemory<Real>& memory_;
  SampleTree tree_;
  Node* nodes_;
  std::int32_t* reached_;
};

/// Item: a cloud.
template <class Real>
struct SampleAlone {
  SampleFurthest<Real> job;

  PUMICE_HD void operator()(std::int64_t cloud) const {
    SamplerMemory<Real> memory{};
    FurthestSampler<Real, TeamOfOne>({}, job, cloud, memory).run();
  }
};

namespace PUMICE_TARGET {

/// Each back end defines this for float and double, and gives each cloud the team that suits it.
template <class Real>
void sample_clouds(const Stream& stream, std::int64_t clouds, const SampleFurthest<Real>& job);

}  // namespace PUMICE_TARGET
}  // namespace pumice::detail
