#pragma once

// Sums each output's inputs for each tap, so that the filter multiplies a tap once however many
// edges reach it.

#include <pumice/kernel/walk.hpp>

#include "kernels/continuous/places.hpp"
#include "kernels/rows/channels.hpp"

namespace pumice::detail {

/// On the host, the rows of MixEdges are aligned, whole multiples of so many channels.
inline constexpr int merged_channel_multiple = 8;

/// Item: an output. `mixed` has room for a row for each output and tap.
template <class T>
struct MixEdges {
  /// Starts at the first output.
  const std::int64_t* splits;
  const std::int32_t* sources;
  const Place<T>* places;
  /// Each edge's entry of `places`. Null if they are in order.
  const std::int32_t* place_order;
  /// The filter's, along x, y and z.
  int size[3];
  /// Whether every place is exactly on a tap.
  bool is_on_taps;
  int channels;
  RowArray<const T> features;
  RowArray<T> mixed;
  /// A device has none, and writes every row, in order. The host writes only the taps that some
  /// edge reaches, and gives their rows here, with -1 for the others.
  MapTable table;

  PUMICE_HD const Place<T>& place_of(std::int64_t edge) const {
    return places[place_order != nullptr ? place_order[edge] : edge];
  }
};

/// MixEdges on the host, whose back end defines these.
void merge_edges(const MixEdges<float>& job, std::int64_t outputs);
void merge_edges(const MixEdges<double>& job, std::int64_t outputs);

/// MixEdges on a device. Item: a span of the channels of a run of taps along x, for one output. Its
/// sums stay in registers, so each value is written once.
template <class T>
class MixRuns {
 public:
  explicit MixRuns(const MixEdges<T>& job)
      : job_(job),
        spans_(ceil_div(job.channels, int{width})),
        runs_(ceil_div(job.size[0], int{run})),
        height_(job.size[1]),
        depth_(job.size[2]) {}

  std::int64_t items_per_output() const {
    return spans_.value() * runs_.value() * height_.value() * depth_.value();
  }

  PUMICE_HD void operator()(std::int64_t item) const {
    const int first = static_cast<int>(spans_.peel(item)) * width;
    const Channels<width> span{first, lesser(int{width}, job_.channels - first)};
    const int x = static_cast<int>(runs_.peel(item)) * run;
    const std::int64_t first_row = item * job_.size[0] + x;
    const auto y = static_cast<T>(height_.peel(item));
    const auto z = static_cast<T>(depth_.peel(item));

    Pack<T, width> sums[run] = {};
    for (std::int64_t e = job_.splits[item], end = job_.splits[item + 1]; e < end; ++e) {
      const Place<T> place = job_.place_of(e);
      const std::int32_t source = job_.sources[e];
      const T of_line = tap_share(place.y, y) * tap_share(place.z, z);
      if (of_line == 0) continue;
      const auto values = span.load(job_.features[source]);
      PUMICE_UNROLL
      for (int i = 0; i < run; ++i) {
        const T of_tap = tap_share(place.x, static_cast<T>(x + i));
        const T weight = place.weight * of_line * of_tap;
        if (of_tap > 0) span.each([&](int c) { sums[i].at[c] += weight * values.at[c]; });
      }
    }
    PUMICE_UNROLL
    for (int i = 0; i < run; ++i) {
      if (x + i >= job_.size[0]) continue;
      span.write(job_.mixed[first_row + i], [&](int c) { return sums[i].at[c]; });
    }
  }

 private:
  static constexpr int width = 16 / sizeof(T);
  static constexpr int run = 4;

  MixEdges<T> job_;
  Divisor spans_;
  Divisor runs_;
  Divisor height_;
  Divisor depth_;
};

}  // namespace pumice::detail
