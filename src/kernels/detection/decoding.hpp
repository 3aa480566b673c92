#pragma once

// From a detector's logits to its best boxes. Every site offers one candidate from each source, and
// each source feeds one list. One sort ranks the candidates of all lists, and only the best are
// decoded.

#include <cstdint>

#include "core/elements.hpp"
#include "kernels/detection/suppression.hpp"
#include "kernels/geometry/cell.hpp"

namespace pumice::detail {

/// A row of a value whose rows are boxes.
struct BoxRow {
  static constexpr int columns = 12;
  static constexpr int columns_without_velocity = 10;

  float batch;
  float box[7];  ///< x, y, z, length, width, height and yaw.
  float score;
  float label;
  float velocity[2];
};

/// An anchor, or one class of a centre head. Columns are those of the logits.
struct BoxSource {
  static constexpr int most_codes = 10;

  std::int32_t list;
  /// The best of so many columns is the candidate's score, and its class is in `labels`.
  std::int32_t first_score;
  std::int32_t scores;
  std::int32_t first_label;
  /// The columns of x, y, z, the three sizes, the yaw or its cosine and sine, and any velocity.
  std::int32_t codes[most_codes];
  /// The first column of an anchor's direction bins, and that of a predicted IoU. -1 for none.
  std::int32_t direction = -1;
  std::int32_t iou = -1;
  /// Site (0, 0) is at the origin.
  Point2 origin;
  Point2 step;
  /// An anchor's own.
  float z;
  float size[3];
  float yaw;
};

struct ClassRule {
  std::int32_t group;
  /// The exponent of the predicted IoU in the score.
  float iou_weight;
  /// A box must then score more than this.
  float threshold;
};

/// Each row of the logits is a site.
struct HeadOutput {
  OneOf<Float16, BFloat16, float> dtype;
  const void* logits;
  std::int64_t stride;
  /// Those of voxels, whose last two columns are y and x. Null for a dense grid.
  CellArray cells;
  int height;
  int width;

  struct Place {
    int batch, y, x;
  };

  PUMICE_HD float logit(std::int64_t site, int column) const {
    return dtype.with_typed(logits, [&](const auto* values) {
      return static_cast<float>(values[site * stride + column]);
    });
  }
  /// The position of the first greatest among `count` columns, or of a NaN.
  PUMICE_HD int best_of(std::int64_t site, int first, int count) const {
    int best = 0;
    for (int i = 1; i < count; ++i) {
      const float value = logit(site, first + i);
      if (value > logit(site, first + best) || math::isnan(value)) best = i;
    }
    return best;
  }
  PUMICE_HD Place place(int site) const {
    if (cells.values == nullptr)
      return {site / width / height, site / width % height, site % width};
    const std::int32_t* cell = cells.values + std::int64_t{site} * cells.columns;
    return {cell[0], cell[cells.columns - 2], cell[cells.columns - 1]};
  }
};

/// A key holds a candidate's batch and list above its rank, which is how many floats lie between
/// its score and 1. A usual threshold leaves 25 bits of that, so that keys fit in 32.
struct RankKeys {
  static constexpr std::uint32_t bits_of_one = 0x3f800000;

  void* keys;
  bool is_wide;
  int rank_bits;

  /// The rank of a candidate that fails the threshold.
  PUMICE_HD std::uint32_t rejected() const { return (1U << rank_bits) - 1; }
  PUMICE_HD std::uint64_t make(std::uint64_t list, std::uint32_t rank) const {
    return list << rank_bits | rank;
  }
  PUMICE_HD std::uint64_t load(std::int64_t i) const {
    return is_wide ? static_cast<std::uint64_t*>(keys)[i] : static_cast<std::uint32_t*>(keys)[i];
  }
  PUMICE_HD void store(std::int64_t i, std::uint64_t key) const {
    if (is_wide) {
      static_cast<std::uint64_t*>(keys)[i] = key;
    } else {
      static_cast<std::uint32_t*>(keys)[i] = static_cast<std::uint32_t>(key);
    }
  }
};

/// What the kernels below share. Candidate `site * source_count + source` wins a tie with any
/// later one.
struct Candidates {
  HeadOutput sites;
  const BoxSource* sources;
  int source_count;
  int list_count;
  std::int32_t count;
  RankKeys keys;
  /// The candidate that each key stands for.
  std::int32_t* order;
  /// Set to 1 if a score or a decoded box is NaN.
  std::int32_t* has_nan;

  PUMICE_HD static float sigmoid(float logit) { return 1 / (1 + math::exp(-logit)); }
};

/// Item: a candidate.
struct RankCandidates : Candidates {
  static constexpr int cost = 40;
  /// The least score that passes.
  float threshold;

  PUMICE_HD void operator()(std::int64_t item) const {
    const auto candidate = static_cast<int>(item);
    const int site = candidate / source_count;
    const BoxSource& source = sources[candidate % source_count];
    const int best = sites.best_of(site, source.first_score, source.scores);
    const float score = sigmoid(sites.logit(site, source.first_score + best));
    if (math::isnan(score)) kernel::atomic_max(has_nan, 1);
    const std::uint32_t rank =
        score >= threshold ? RankKeys::bits_of_one - to_bits(lesser(score, 1.0F)) : keys.rejected();
    const std::int64_t list = std::int64_t{sites.place(site).batch} * list_count + source.list;
    keys.store(item, keys.make(list, rank));
    order[item] = candidate;
  }
};

/// The candidates once they are sorted.
struct RankedCandidates : Candidates {
  const std::int32_t* labels;
  /// Whether the yaw is coded as a cosine and a sine.
  bool has_yaw_vector;
  bool has_velocity;

  struct Run {
    int first, count;
  };

  /// The positions of a list's candidates that passed the threshold.
  PUMICE_HD Run run_of(std::int64_t list) const {
    const std::uint64_t first_key = keys.make(list, 0);
    const std::uint64_t end_key = keys.make(list, keys.rejected());
    // Two binary searches in one loop, whose loads overlap.
    std::int64_t first = 0;
    std::int64_t end = 0;
    for (std::int64_t step = 1 << 30; step > 0; step /= 2) {
      if (step > count) continue;
      const std::uint64_t at_first = keys.load(lesser<std::int64_t>(first + step, count) - 1);
      const std::uint64_t at_end = keys.load(lesser<std::int64_t>(end + step, count) - 1);
      if (first + step <= count && at_first < first_key) first += step;
      if (end + step <= count && at_end < end_key) end += step;
    }
    return {static_cast<int>(first), static_cast<int>(end - first)};
  }

  /// Gives the box's logits as they are, but for its score and its sizes' `exp`. A yaw's cosine is
  /// in its place, and the sine in `sine`.
  PUMICE_HD BoxRow read(int site, const BoxSource& source, float& score_logit, float& sine) const {
    const int best = sites.best_of(site, source.first_score, source.scores);
    score_logit = sites.logit(site, source.first_score + best);
    BoxRow row{};
    row.batch = static_cast<float>(sites.place(site).batch);
    row.score = sigmoid(score_logit);
    row.label = static_cast<float>(labels[source.first_label + best]);
    for (int i = 0; i < 7; ++i) row.box[i] = sites.logit(site, source.codes[i]);
    for (int i = 3; i < 6; ++i) row.box[i] = math::exp(row.box[i]);
    sine = has_yaw_vector ? sites.logit(site, source.codes[7]) : 0;
    for (int i = 0; has_velocity && i < 2; ++i) {
      row.velocity[i] = sites.logit(site, source.codes[(has_yaw_vector ? 8 : 7) + i]);
    }
    return row;
  }

  PUMICE_HD void report_nan(const BoxRow& row) const {
    bool any =
        math::isnan(row.score) || math::isnan(row.velocity[0]) || math::isnan(row.velocity[1]);
    for (const float value : row.box) any = any || math::isnan(value);
    if (any) kernel::atomic_max(has_nan, 1);
  }
};

/// Bins that each cover one `period` of the yaw, and say which way a box faces.
struct DirectionBins {
  int count;
  float period;
  float offset;
  /// In periods.
  float limit_offset;
};

/// Item: a slot of `lists`.
struct DecodeAnchors : RankedCandidates {
  static constexpr int cost = 400;
  DirectionBins bins;
  /// Whether a box's score is its logit.
  bool gives_logits;
  BoxLists lists;
  BoxRow* rows;

  PUMICE_HD void operator()(std::int64_t slot) const {
    const std::int64_t list = slot / lists.capacity;
    const auto rank = static_cast<int>(slot % lists.capacity);
    const Run run = run_of(list);
    const int length = lesser(run.count, lists.group_of(list).most_candidates);
    if (rank == 0) lists.counts[list] = length;
    if (rank >= length) return;

    const int site = order[run.first + rank] / source_count;
    const BoxSource& anchor = sources[order[run.first + rank] % source_count];
    float logit = 0;
    float sine = 0;
    BoxRow row = read(site, anchor, logit, sine);
    if (gives_logits) row.score = logit;
    float* box = row.box;
    const HeadOutput::Place place = sites.place(site);
    const float diagonal =
        math::sqrt(anchor.size[0] * anchor.size[0] + anchor.size[1] * anchor.size[1]);
    box[0] = box[0] * diagonal + (anchor.origin.x + static_cast<float>(place.x) * anchor.step.x);
    box[1] = box[1] * diagonal + (anchor.origin.y + static_cast<float>(place.y) * anchor.step.y);
    box[2] = box[2] * anchor.size[2] + anchor.z;
    for (int i = 0; i < 3; ++i) box[3 + i] *= anchor.size[i];
    box[6] = has_yaw_vector
                 ? math::atan2(sine + math::sin(anchor.yaw), box[6] + math::cos(anchor.yaw))
                 : box[6] + anchor.yaw;
    if (anchor.direction >= 0) {
      const float turned = box[6] - bins.offset;
      const float periods = math::floor(turned / bins.period + bins.limit_offset);
      const auto bin = static_cast<float>(sites.best_of(site, anchor.direction, bins.count));
      box[6] = turned - periods * bins.period + bins.offset + bins.period * bin;
    }
    report_nan(row);
    rows[slot] = row;
    lists.footprints[slot] = Footprint::of(box);
  }
};

/// Where a decoded centre goes. Its group is -1 if it is filtered out.
struct alignas(8) CentreTicket {
  std::int32_t group;
  float score;
};

/// Item: one of the best `capacity` candidates of a batch's head.
struct DecodeCentres : RankedCandidates {
  static constexpr int cost = 400;
  const ClassRule* classes;
  /// A centre must lie between these.
  float low[3];
  float high[3];
  int capacity;
  BoxRow* rows;
  CentreTicket* tickets;

  PUMICE_HD void operator()(std::int64_t slot) const {
    const auto rank = static_cast<int>(slot % capacity);
    const Run run = run_of(slot / capacity);
    tickets[slot] = {-1, 0};
    if (rank >= run.count) return;

    const int site = order[run.first + rank] / source_count;
    const BoxSource& source = sources[order[run.first + rank] % source_count];
    float logit = 0;
    float sine = 0;
    BoxRow row = read(site, source, logit, sine);
    float* box = row.box;
    const HeadOutput::Place place = sites.place(site);
    box[0] = (static_cast<float>(place.x) + box[0]) * source.step.x + source.origin.x;
    box[1] = (static_cast<float>(place.y) + box[1]) * source.step.y + source.origin.y;
    box[6] = math::atan2(sine, box[6]);
    const ClassRule rule = classes[labels[source.first_label]];
    if (source.iou >= 0) {
      const float iou = lesser(greater((sites.logit(site, source.iou) + 1) / 2, 0.0F), 1.0F);
      row.score = math::pow(row.score, 1 - rule.iou_weight) * math::pow(iou, rule.iou_weight);
    }
    report_nan(row);
    bool passes = row.score > rule.threshold;
    for (int i = 0; i < 3; ++i) passes = passes && box[i] >= low[i] && box[i] <= high[i];
    rows[slot] = row;
    if (passes) tickets[slot] = {rule.group, row.score};
  }
};

/// Item: a slot of `lists`, which stands for the centre of that rank in the group's head. If that
/// centre is the group's, it moves to its rank among the group's by its final score.
struct GroupCentres {
  static constexpr int cost = 1000;
  const BoxRow* centres;
  const CentreTicket* tickets;
  const std::int32_t* head_of_group;
  int head_count;
  BoxLists lists;
  BoxRow* rows;

  PUMICE_HD void operator()(std::int64_t slot) const {
    const std::int64_t list = slot / lists.capacity;
    const auto position = static_cast<int>(slot % lists.capacity);
    const auto group = static_cast<int>(list % lists.group_count);
    const std::int64_t first =
        (list / lists.group_count * head_count + head_of_group[group]) * lists.capacity;
    const CentreTicket own = tickets[first + position];
    if (own.group != group && position > 0) return;
    int members = 0;
    int rank = 0;
    for (int i = 0; i < lists.capacity; ++i) {
      const CentreTicket other = tickets[first + i];
      const bool is_better = other.score > own.score || (other.score == own.score && i < position);
      members += other.group == group ? 1 : 0;
      rank += other.group == group && is_better ? 1 : 0;
    }
    if (position == 0) lists.counts[list] = lesser(members, lists.groups[group].most_candidates);
    if (own.group != group) return;
    const BoxRow row = centres[first + position];
    rows[list * lists.capacity + rank] = row;
    lists.footprints[list * lists.capacity + rank] = Footprint::of(row.box);
  }
};

}  // namespace pumice::detail
