#include <algorithm>
#include <bit>

#include <pumice/interrupt.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/sparse/point_sampling.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/points/job.hpp"
#include "ops/positions.hpp"
#include "sparse/points/arguments.hpp"
#include "sparse/points/reduction.hpp"
#include "sparse/points/structs.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

constexpr std::string_view op = "furthest_point_sampling";
/// Short enough for a display's watchdog, and for an interruption to be felt.
constexpr std::int64_t samples_per_launch = 1 << 14;

int bits_for(std::int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value)));
}

/// Each cloud's points in turn, so that neighbours in the order are mostly neighbours in space.
template <class Real>
Tensor order_along_curves(const Stream& stream, const Tensor& positions,
                          const std::vector<std::int64_t>& host_splits, std::int64_t longest) {
  using Keys = KeyPointsAlongCurve<Real>;
  const Device device = stream.device();
  const std::int64_t clouds = std::ssize(host_splits) - 1;
  const Tensor splits = Tensor::from_vector(host_splits, {clouds + 1}, device);
  const Tensor low = lowest_finite(stream, positions, splits);
  const Tensor high = negative(lowest_finite(stream, negative(positions), splits));
  const int cloud_bits = bits_for(clouds - 1);
  // Points mostly lie on surfaces, where this leaves many cells for each.
  const int bits = std::min({bits_for(longest) / 2 + 3, (63 - cloud_bits) / 3, Keys::most_bits});
  const Tensor keys = empty({positions.shape(0)}, DType::uint64, device);
  const Tensor rows = empty(keys.shape(), DType::int32, device);
  run_point_kernel(
      stream, keys.size(), 80,
      Keys{{row_array<const Real>(positions), nullptr, splits.data<std::int64_t>(), clouds},
           row_array<const Real>(low),
           row_array<const Real>(high),
           bits,
           keys.data<std::uint64_t>(),
           rows.data<std::int32_t>()});
  return sort_pairs(keys, rows, 3 * bits + cloud_bits).order;
}

Tensor sample(const Stream& stream, const Tensor& points, const std::vector<std::int64_t>& splits,
              const std::vector<std::int64_t>& samples, bool counts_within_cloud) {
  const Device device = stream.device();
  const std::int64_t clouds = std::ssize(splits) - 1;
  if (samples.size() != 1 && std::ssize(samples) != clouds) {
    fail(ErrorKind::value, op, ": got ", samples.size(), " sample sizes; expected 1 or ", clouds);
  }
  for (const std::int64_t count : samples) check_count(op, "the sample size", count);
  std::vector<SampleTree> trees;
  std::int64_t total = 0;
  std::int64_t nodes = 0;
  for (std::int64_t cloud = 0; cloud < clouds; ++cloud) {
    const auto narrow = [](std::int64_t value) { return static_cast<std::int32_t>(value); };
    const SampleTree tree{narrow(splits[cloud]), narrow(splits[cloud + 1] - splits[cloud]),
                          narrow(total), narrow(samples[samples.size() > 1 ? cloud : 0]), nodes};
    if (tree.samples == 0) continue;
    if (tree.points == 0) {
      fail(ErrorKind::value, op, ": cloud ", cloud, " has no points to take samples from");
    }
    total += tree.samples;
    check_count(op, "the number of samples", total);
    nodes += tree.nodes();
    trees.push_back(tree);
  }
  Tensor out = empty({total}, DType::int32, device);
  if (total == 0) return out;

  const Tensor positions = with_dense_rows(points);
  const Tensor table = Tensor::from_host(trees.data(), {std::ssize(trees), sizeof(SampleTree)},
                                         DType::uint8, device);
  const std::int64_t longest = std::ranges::max(trees, {}, &SampleTree::points).points;
  const std::int64_t most_samples = std::ranges::max(trees, {}, &SampleTree::samples).samples;
  visit_one_of<float, double>(points.dtype(), [&]<class Real>() {
    const Tensor order = order_along_curves<Real>(stream, positions, splits, longest);
    const Tensor room = room_for<SampleNode<Real>>(nodes, device);
    const Tensor reached = empty({nodes}, DType::int32, device);
    SampleFurthest<Real> job{row_array<const Real>(positions), order.data<std::int32_t>(),
                             structs_in<SampleTree>(table),    structs_in<SampleNode<Real>>(room),
                             reached.data<std::int32_t>(),     counts_within_cloud,
                             out.data<std::int32_t>()};
    for (; job.begin < most_samples; job.begin = job.end) {
      check_interrupt();
      job.end = job.begin + samples_per_launch;
      run_point_kernel(stream, std::ssize(trees), longest, job);
    }
  });
  return out;
}

}  // namespace

Tensor furthest_point_sampling(const Tensor& points, std::int64_t samples) {
  const Stream& stream = op_stream(op, points);
  check_reals(op, "points", points, {any_size, any_size, 3}, "[batches, points, 3]");
  const std::int64_t rows = points.shape(0) * points.shape(1);
  check_count(op, "the number of points", rows);
  std::vector<std::int64_t> splits{0};
  while (std::ssize(splits) <= points.shape(0)) splits.push_back(splits.back() + points.shape(1));
  return reshape(sample(stream, reshape(points, {rows, 3}), splits, {samples}, true),
                 {points.shape(0), samples});
}

Tensor furthest_point_sampling(const Tensor& points, const Tensor& row_splits,
                               const std::vector<std::int64_t>& samples) {
  const Stream& stream = op_stream(op, points);
  check_reals(op, "points", points, {any_size, 3}, "[points, 3] with row splits");
  const Tensor splits =
      checked_row_splits(op, current_stream(Device()), row_splits, points.shape(0));
  return sample(stream, points, splits.to_vector<std::int64_t>(), samples, false);
}

}  // namespace pumice::sparse
