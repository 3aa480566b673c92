#include "survey/score_spill.hpp"

#include <bit>
#include <cstring>
#include <string>

#include "io/parallel.hpp"

namespace pumice::detail {

ScoreSpill::ScoreSpill(std::int64_t rows, std::int64_t channels, std::int64_t chunk_bytes,
                       const std::filesystem::path& folder)
    : channels_(channels),
      record_bytes_(4 + 4 * channels),
      chunk_rows_(std::min(rows, chunk_bytes / record_bytes_) + 1),
      batch_rows_((1 << 17) / record_bytes_ + 1),
      file_(folder),
      filled_(ceil_div(rows, chunk_rows_)) {}

void ScoreSpill::add(std::span<const Row> rows) {
  std::string records(std::min(batch_rows_, std::ssize(rows)) * record_bytes_, '\0');
  for (auto row = rows.begin(); row != rows.end();) {
    const std::int64_t chunk = row->number / chunk_rows_;
    std::int32_t count = 0;
    for (; row != rows.end() && count < batch_rows_; ++row, ++count) {
      const std::int64_t offset = row->number - chunk * chunk_rows_;
      if (offset < 0 || offset >= chunk_rows_) break;
      const auto place = static_cast<std::int32_t>(offset);
      std::memcpy(&records[count * record_bytes_], &place, sizeof place);
      std::memcpy(&records[count * record_bytes_ + sizeof place], row->scores, 4 * channels_);
    }
    const std::scoped_lock lock(mutex_);
    file_.write((chunk * chunk_rows_ + filled_[chunk]) * record_bytes_,
                std::string_view(records).substr(0, count * record_bytes_));
    filled_[chunk] += count;
  }
}

void ScoreSpill::load_chunk(std::int64_t chunk) {
  // A row without a score gets the same NaN as in a whole run.
  loaded_.assign(chunk_rows_ * channels_, std::bit_cast<float>(UINT32_MAX));
  const std::int64_t filled = filled_[chunk];
  run_fallible_tasks(ceil_div(filled, batch_rows_), num_threads(), [&](std::int64_t batch) {
    const std::int64_t first = batch * batch_rows_;
    std::string records(std::min(batch_rows_, filled - first) * record_bytes_, '\0');
    file_.read((chunk * chunk_rows_ + first) * record_bytes_, std::ssize(records), records.data());
    for (std::size_t at = 0; at < records.size(); at += record_bytes_) {
      std::int32_t place = 0;
      std::memcpy(&place, &records[at], sizeof place);
      std::memcpy(&loaded_[place * channels_], &records[at + sizeof place], 4 * channels_);
    }
  });
  loaded_chunk_ = chunk;
}

Tensor ScoreSpill::read(std::int64_t first, std::int64_t count) {
  Tensor scores = empty({count, channels_});
  auto* target = scores.data<float>();
  for (std::int64_t row = first; row < first + count;) {
    if (row / chunk_rows_ != loaded_chunk_) load_chunk(row / chunk_rows_);
    const std::int64_t place = row % chunk_rows_;
    const std::int64_t rows = std::min(chunk_rows_ - place, first + count - row);
    target = std::copy_n(&loaded_[place * channels_], rows * channels_, target);
    row += rows;
  }
  return scores;
}

}  // namespace pumice::detail
