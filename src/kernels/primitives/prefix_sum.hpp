#pragma once

#include <pumice/tensor.hpp>

#include "core/jobs/primitives.hpp"
#include "kernels/launch.hpp"
#include "kernels/primitives/chunks.hpp"

namespace pumice::detail::PUMICE_TARGET {

struct SumChunk {
  Chunks chunks;
  const std::int32_t* values;
  std::int32_t* totals;

  PUMICE_HD void operator()(std::int64_t chunk) const {
    std::int32_t sum = 0;
    for (std::int64_t i = chunks.begin(chunk); i < chunks.end(chunk); ++i) sum += values[i];
    totals[chunk] = sum;
  }
};

struct ScanChunk {
  Chunks chunks;
  std::int32_t* values;
  const std::int32_t* running_totals;

  PUMICE_HD void operator()(std::int64_t chunk) const {
    std::int32_t sum = chunk > 0 ? running_totals[chunk - 1] : 0;
    for (std::int64_t i = chunks.begin(chunk); i < chunks.end(chunk); ++i) {
      sum += values[i];
      values[i] = sum;
    }
  }
};

inline void sum_prefixes_in_chunks(const Stream& stream, const PrefixSumJob& job) {
  if (job.count == 0) return;
  const Chunks chunks = split_into_chunks(stream, job.count);
  const Tensor scratch = empty({chunks.count - 1}, DType::int32, stream.device());
  auto* totals = scratch.data<std::int32_t>();
  launch(stream, chunks.count - 1, SumChunk{chunks, job.values, totals}, chunks.size);
  run(stream, PrefixSumJob{totals, chunks.count - 1});
  launch(stream, chunks.count, ScanChunk{chunks, job.values, totals}, chunks.size);
}

}  // namespace pumice::detail::PUMICE_TARGET
