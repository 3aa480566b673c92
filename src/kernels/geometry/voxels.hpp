#pragma once

#include <cmath>

#include "kernels/geometry/bounds.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

/// Item: a point.
template <class Real>
struct QuantizePoints {
  static constexpr int cost = 40;
  RowArray<const Real> positions;
  const std::int64_t* batch;
  double voxel_size;
  CellArray cells;
  CellSummary* summary;

  PUMICE_HD void operator()(std::int64_t point) const {
    const std::int64_t item = batch != nullptr ? batch[point] : 0;
    Cell cell{{static_cast<std::int32_t>(item)}};
    bool finite = true;
    bool fits = item >= 0 && item == cell.column[0];
    for (int c = 1; c < max_columns; ++c) {
      if (c >= cells.columns) continue;
      const double position = positions[point][c - 1];
      const double scaled = position / voxel_size;
      finite &= std::fabs(position) < HUGE_VAL;
      fits &= scaled >= -0x1p31 && scaled < 0x1p31;
      const auto truncated = static_cast<std::int32_t>(fits ? scaled : 0.0);
      cell.column[c] = truncated - (truncated > scaled ? 1 : 0);
    }
    if (finite && !fits) summary->reject(point);
    if (!fits) cell.column[0] = no_batch;
    cells.store(point, cell);
  }
};

/// Item: a voxel. Sums in float64, so that the points' order hardly matters.
template <class Real>
struct AveragePoints {
  static constexpr int cost = 60;
  RowArray<const Real> positions;
  RowArray<const float> features;
  double voxel_size;
  int offset_channels;
  int feature_channels;
  CellArray voxels;
  const std::int32_t* order;
  const std::int32_t* starts;
  float* means;

  PUMICE_HD void operator()(std::int64_t voxel) const {
    const std::int32_t begin = starts[voxel];
    const std::int32_t end = starts[voxel + 1];
    const double share = 1.0 / (end - begin);
    float* mean = means + voxel * (offset_channels + feature_channels);
    for (int c = 0; c < offset_channels; ++c) {
      const double centre = voxels.values[voxel * voxels.columns + c + 1] + 0.5;
      double sum = 0;
      for (std::int32_t i = begin; i < end; ++i)
        sum += positions[order[i]][c] / voxel_size - centre;
      mean[c] = static_cast<float>(sum * share);
    }
    for (int c = 0; c < feature_channels; ++c) {
      double sum = 0;
      for (std::int32_t i = begin; i < end; ++i) sum += features[order[i]][c];
      mean[offset_channels + c] = static_cast<float>(sum * share);
    }
  }
};

/// Item: up to `words_per_item` neighbouring words of one point's row.
template <class Word>
struct SpreadRows {
  static constexpr int words_per_item = 8;
  static constexpr int cost = 30;
  RowArray<const Word> values;
  std::int64_t rows;
  std::int64_t words;
  const std::int32_t* point_rows;
  Word missing;
  Word* out;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t items_per_point = ceil_div(words, words_per_item);
    const std::int64_t point = item / items_per_point;
    const std::int64_t begin = (item - point * items_per_point) * words_per_item;
    const std::int32_t row = point_rows[point];
    const bool found = row >= 0 && row < rows;
    for (std::int64_t w = begin; w < lesser(words, begin + words_per_item); ++w) {
      out[point * words + w] = found ? values[row][w] : missing;
    }
  }
};

}  // namespace pumice::detail
