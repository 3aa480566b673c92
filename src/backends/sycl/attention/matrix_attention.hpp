#pragma once

// Patch attention on matrix units. An item owns a row, and its sub-group multiplies for all of its
// items' rows. Where an element lies in a unit's registers is not known, so scores pass through
// local memory to their items, and weights pass back.

#include <limits>

#include "backends/sycl/tiles/matrix_units.hpp"
#include "kernels/attention/job.hpp"

namespace pumice::detail::sycl_target {

/// For heads of up to `Width` channels.
template <class Unit, int Width, AttentionPass Pass>
class MatrixAttention {
  using T = typename Unit::Element;
  using Staged = typename Unit::Staged;
  static constexpr bool is_forward = Pass == AttentionPass::forward;
  static constexpr bool owns_keys = Pass == AttentionPass::key_gradient;
  static constexpr int lanes = gpu_lanes<T>;
  static constexpr int own_rows = Unit::items;
  /// The other rows in a stage.
  static constexpr int others = 32;
  static constexpr int products = is_forward ? 1 : 2;
  static constexpr int results = owns_keys ? 2 : 1;
  static constexpr int sheet_columns = lesser(Width, 32);
  using OtherRows = Panel<T, Staged, others, Width>;

 public:
  static constexpr int items = is_forward ? 128 : 64;
  static constexpr int tile_rows = items;
  static constexpr int sub_group_items = Unit::sub_group_items;
  static constexpr bool is_for_this_target = Unit::is_for_this_target;

  struct Stage {
    OtherRows first;
    OtherRows second;
    float log_sums[others];
    float dots[others];
  };
  struct alignas(32) TeamMemory {
    Panel<T, Staged, own_rows, Width, true> own[products];
    Panel<Staged, Staged, own_rows, others> weights[results];
    union {
      float scores[products][others][own_rows + 8];
      float sums[own_rows][sheet_columns + 4];
    };
  };
  struct Local {
    Stage stages[2];
    TeamMemory teams[items / own_rows];
  };

  PUMICE_IN_KERNEL MatrixAttention(const AttentionJob& job, sycl::nd_item<1> item)
      : job_(job),
        group_(item.get_group()),
        unit_(item),
        id_(static_cast<unsigned>(item.get_local_id(0))),
        tile_(job.tile(static_cast<unsigned>(item.get_group(0)), tile_rows)),
        arrays_(job.arrays<T, Pass>(tile_.head)),
        next_other_(tile_.patch.other_start),
        first_(id_),
        second_(id_) {}

  PUMICE_IN_KERNEL void run(Local& local) {
    if (tile_.first >= tile_.patch.own_end) return;
    team_ = &local.teams[id_ / own_rows];
    const int position = lesser(tile_.first + static_cast<int>(id_), tile_.patch.own_end - 1);
    const std::int64_t row = job_.row_at(position);
    begin(position, row);
    others_left_ = tile_.patch.other_end_for(position) - tile_.patch.other_start;
    run_stages(group_, *this, local.stages);

    const bool exists = tile_.first + static_cast<int>(id_) == position;
    if constexpr (is_forward) {
      write(sums_[0], arrays_.out[row], 1 / total_, exists);
      if (exists && arrays_.log_sums != nullptr)
        arrays_.log_sums[position] = shift_ + sycl::log2(total_);
    } else {
      write(sums_[0], arrays_.first_gradient[row], job_.scale, exists);
      if constexpr (owns_keys) write(sums_[1], arrays_.second_gradient[row], 1, exists);
      if (exists && !owns_keys) arrays_.dots[position] = total_;
    }
  }

  /// Rows past the patch's end repeat its last one, and get no weight.
  PUMICE_IN_KERNEL bool fetch() {
    const int last = tile_.patch.other_end - 1;
    if (next_other_ > last) return false;
#pragma unroll
    for (int pass = 0; pass < first_.passes; ++pass) {
      if (!first_.takes(pass)) continue;
      const std::int64_t row = job_.row_at(lesser(next_other_ + first_.line(pass), last));
      first_.hold(pass, read(arrays_.other_first[row], first_.offset(pass)));
      second_.hold(pass, read(arrays_.other_second[row], first_.offset(pass)));
    }
    if (owns_keys && id_ < others) {
      const int position = lesser(next_other_ + static_cast<int>(id_), last);
      other_log_sum_ = arrays_.log_sums[position];
      other_dot_ = arrays_.dots[position];
    }
    next_other_ += others;
    return true;
  }

  PUMICE_IN_KERNEL void put(Stage& stage) const {
    first_.put(stage.first);
    second_.put(stage.second);
    if (!owns_keys || id_ >= others) return;
    stage.log_sums[id_] = other_log_sum_;
    stage.dots[id_] = other_dot_;
  }

  PUMICE_IN_KERNEL void multiply(const Stage& stage) {
    find_scores(stage.first, 0);
    if constexpr (!is_forward) find_scores(stage.second, 1);
    unit_.meet();
    if constexpr (is_forward) {
      weigh();
    } else {
      differentiate(stage);
    }
    unit_.meet();
    add_weighted(0, is_forward ? stage.second : stage.first);
    if constexpr (owns_keys) add_weighted(1, stage.second);
    others_left_ -= others;
  }

 private:
  static constexpr int high = own_rows / Unit::rows;
  static constexpr int wide = Width / Unit::columns;
  using Sums = typename Unit::Sums[high][wide];
  using Left = typename Unit::template Left<false>;

  PUMICE_IN_KERNEL unsigned lane() const { return id_ % own_rows; }

  PUMICE_IN_KERNEL bool is_whole_vector(const T* head, int channel) const {
    return channel + lanes <= job_.head_size &&
           reinterpret_cast<std::uintptr_t>(head) % sizeof(RawVector) == 0;
  }

  /// Channels past the head's end are zeros.
  PUMICE_IN_KERNEL RawVector read(const T* head, int channel) const {
    if (is_whole_vector(head, channel)) return *reinterpret_cast<const RawVector*>(head + channel);
    Elements<T> values{};
#pragma unroll
    for (int c = 0; c < lanes; ++c) {
      if (channel + c < job_.head_size) values.at[c] = head[channel + c];
    }
    return bit_cast<RawVector>(values);
  }

  PUMICE_IN_KERNEL void begin(int position, std::int64_t row) {
#pragma unroll
    for (int i = 0; i < results * high * wide; ++i)
      unit_.clear(sums_[i / wide / high][i / wide % high][i % wide]);
    if (Pass == AttentionPass::query_gradient) shift_ = arrays_.log_sums[position];
#pragma unroll 2
    for (int vector = 0; vector < Width / lanes; ++vector) {
      team_->own[0].put(lane(), vector, read(arrays_.own_first[row], vector * lanes));
      if constexpr (!is_forward) {
        const RawVector second = read(arrays_.own_second[row], vector * lanes);
        team_->own[1].put(lane(), vector, second);
        if (owns_keys) continue;
        const auto out = bit_cast<Elements<T>>(read(arrays_.out[row], vector * lanes));
#pragma unroll
        for (int c = 0; c < lanes; ++c) total_ += bit_cast<Elements<T>>(second).at[c] * out.at[c];
      }
    }
  }

  /// Each other row times each own one.
  PUMICE_IN_KERNEL void find_scores(const OtherRows& rows, int product) const {
    const auto& own = team_->own[product];
#pragma unroll
    for (int i = 0; i < others / Unit::rows * (own_rows / Unit::columns); ++i) {
      const int other = i / (own_rows / Unit::columns) * Unit::rows;
      const int first_own = i % (own_rows / Unit::columns) * Unit::columns;
      typename Unit::Sums scores;
      unit_.clear(scores);
#pragma unroll
      for (int k = 0; k < Width; k += Unit::depth) {
        Left left;
        typename Unit::Right right;
        unit_.template load_left<false>(left, rows, other, k);
        unit_.load_right(right, own, k, first_own);
        unit_.add(scores, left, right);
      }
      unit_.store(scores, &team_->scores[product][other][first_own], own_rows + 8);
    }
  }

  PUMICE_IN_KERNEL float score(int other) const {
    return team_->scores[0][other][lane()] * (job_.scale * log2_e);
  }

  template <class Weight>
  PUMICE_IN_KERNEL void put_weights(int result, int vector, const Weight& weight) const {
    Elements<Staged> weights;
#pragma unroll
    for (int c = 0; c < lanes; ++c) weights.at[c] = Staged(weight(c));
    team_->weights[result].put(lane(), vector, bit_cast<RawVector>(weights));
  }

  /// The softmax keeps its shift until a weight would pass 256, since a new one rescales the sums.
  PUMICE_IN_KERNEL void weigh() {
    float scores[others];
    float largest = shift_;
#pragma unroll
    for (int j = 0; j < others; ++j) {
      scores[j] = j < others_left_ ? score(j) : no_score;
      largest = sycl::fmax(largest, scores[j]);
    }
    if (unit_.any(largest > shift_ + 8)) {
      const float factor = sycl::native::exp2(shift_ - largest);
      if (has_sums_) rescale(factor);
      total_ *= factor;
      shift_ = largest;
    }
    has_sums_ = true;
#pragma unroll
    for (int vector = 0; vector < others / lanes; ++vector) {
      put_weights(0, vector, [&](int c) PUMICE_IN_KERNEL {
        const float weight = sycl::native::exp2(scores[vector * lanes + c] - shift_);
        total_ += weight;
        return weight;
      });
    }
  }

  PUMICE_IN_KERNEL void differentiate(const Stage& stage) const {
#pragma unroll
    for (int vector = 0; vector < others / lanes; ++vector) {
      float weights[lanes];
      put_weights(0, vector, [&](int c) PUMICE_IN_KERNEL {
        const int j = vector * lanes + c;
        const float log_sum = owns_keys ? stage.log_sums[j] : shift_;
        weights[c] = j < others_left_ ? sycl::native::exp2(score(j) - log_sum) : 0;
        return weights[c] *
               (team_->scores[products - 1][j][lane()] - (owns_keys ? stage.dots[j] : total_));
      });
      if constexpr (owns_keys) put_weights(1, vector, [&](int c) { return weights[c]; });
    }
  }

  PUMICE_IN_KERNEL void add_weighted(int result, const OtherRows& rows) {
    const auto& weights = team_->weights[result];
#pragma unroll
    for (int k = 0; k < others; k += Unit::depth) {
      typename Unit::Right right[wide];
#pragma unroll
      for (int j = 0; j < wide; ++j) unit_.load_right(right[j], rows, k, j * Unit::columns);
#pragma unroll
      for (int i = 0; i < high; ++i) {
        Left left;
        unit_.template load_left<false>(left, weights, i * Unit::rows, k);
#pragma unroll
        for (int j = 0; j < wide; ++j) unit_.add(sums_[result][i][j], left, right[j]);
      }
    }
  }

  /// Calls `visit(fragment, its place in the team's sheet)` for the sheet's columns from `first`.
  template <class Visit>
  PUMICE_IN_KERNEL void each_in_sheet(Sums& sums, int first, const Visit& visit) const {
    constexpr int across = sheet_columns / Unit::columns;
    unit_.meet();
#pragma unroll
    for (int i = 0; i < high * across; ++i) {
      visit(sums[i / across][first / Unit::columns + i % across],
            &team_->sums[i / across * Unit::rows][i % across * Unit::columns]);
    }
    unit_.meet();
  }

  PUMICE_IN_KERNEL void fill_sheet(Sums& sums, int first) const {
    each_in_sheet(sums, first, [&](auto& fragment, float* place) PUMICE_IN_KERNEL {
      unit_.store(fragment, place, sheet_columns + 4);
    });
  }

  PUMICE_IN_KERNEL void rescale(float factor) {
#pragma unroll
    for (int first = 0; first < Width; first += sheet_columns) {
      fill_sheet(sums_[0], first);
#pragma unroll
      for (int c = 0; c < sheet_columns; c += gpu_lanes<float>) {
        *reinterpret_cast<Vector<float>*>(&team_->sums[lane()][c]) *= factor;
      }
      each_in_sheet(sums_[0], first, [&](auto& fragment, const float* place) PUMICE_IN_KERNEL {
        unit_.load(fragment, place, sheet_columns + 4);
      });
    }
  }

  PUMICE_IN_KERNEL void write(Sums& sums, T* head, float factor, bool exists) const {
#pragma unroll
    for (int first = 0; first < Width; first += sheet_columns) {
      fill_sheet(sums, first);
#pragma unroll 1
      for (int c = 0; exists && c < sheet_columns; c += lanes) {
        Vector<float, lanes> values;
#pragma unroll
        for (int i = 0; i < lanes; ++i) values[i] = team_->sums[lane()][c + i] * factor;
        Run<T, lanes>::store(head + first + c, job_.head_size - first - c, values);
      }
    }
  }

  static constexpr float no_score = -std::numeric_limits<float>::infinity();

  const AttentionJob& job_;
  sycl::group<1> group_;
  Unit unit_;
  unsigned id_;
  AttentionTile tile_;
  HeadArrays<T> arrays_;
  TeamMemory* team_ = nullptr;

  int next_other_;
  Fetcher<OtherRows, items> first_;
  Fetcher<OtherRows, items> second_;
  float other_log_sum_ = 0;
  float other_dot_ = 0;

  /// The others, from the stage being multiplied on, that the own row meets.
  int others_left_ = 0;
  /// Forward: the softmax's shift, and the sum of weights. Then: the log sum, and the dot product.
  float shift_ = no_score;
  float total_ = 0;
  bool has_sums_ = false;
  Sums sums_[results];
};

/// False, having done nothing, if the device has no matrix units that the job may use.
bool try_matrix_units(const Stream& stream, const AttentionJob& job);

}  // namespace pumice::detail::sycl_target
