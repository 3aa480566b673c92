#include "survey/point_spill.hpp"

#include <cstring>

#include "io/parallel.hpp"

namespace pumice::detail {
namespace {

/// The voxel is not stored, but found again from the position.
constexpr std::int64_t point_bytes = offsetof(SpilledPoint, voxel);
/// A batch stays in a core's cache, as records and as points.
constexpr std::int64_t batch_bytes = 1 << 18;
/// This is small, since many spills are written point by point at once.
constexpr std::int64_t pending_bytes = 1 << 15;

}  // namespace

PointSpill::PointSpill(const ModelFile& model, std::filesystem::path folder,
                       std::int64_t buffer_bytes)
    : model_(model),
      folder_(std::move(folder)),
      buffer_bytes_(buffer_bytes),
      placer_(model),
      record_bytes_(point_bytes + 4 * std::ssize(model.features.point_channels)),
      batch_points_(ceil_div(batch_bytes, record_bytes_)),
      threads_(static_cast<int>(
          std::clamp<std::int64_t>(buffer_bytes / (2 * batch_bytes), 1, num_threads()))) {
  files_.emplace_back(folder_);
}

void PointSpill::pack(Draft& draft, const SpilledPoint& point, const float* channels) const {
  draft.records.append(reinterpret_cast<const char*>(&point), point_bytes);
  draft.records.append(reinterpret_cast<const char*>(channels), record_bytes_ - point_bytes);
  draft.extent.include(point.voxel);
}

void PointSpill::list(Draft& draft, int file) {
  const std::int64_t bytes = std::ssize(draft.records);
  if (bytes == 0) return;
  const std::int64_t end = size() + bytes / record_bytes_;
  if (batches_.empty() || batches_.back().file != file ||
      end - batches_.back().first > batch_points_) {
    batches_.push_back({{}, size(), size(), files_[file].size() - bytes, file});
  }
  batches_.back().extent.include(std::exchange(draft.extent, {}));
  batches_.back().end = end;
  draft.records.clear();
}

void PointSpill::add(const UsablePoints& points, const std::optional<Box>& neighbors) {
  std::vector<Draft> drafts(threads_);
  for (std::int64_t start = 0; start < points.rows(); start += threads_ * batch_points_) {
    const std::int64_t tasks =
        std::min<std::int64_t>(threads_, ceil_div(points.rows() - start, batch_points_));
    while (std::ssize(files_) < tasks) files_.emplace_back(folder_);
    run_fallible_tasks(tasks, threads_, [&](std::int64_t task) {
      // Neighbouring drafts share a cache line.
      Draft draft = std::move(drafts[task]);
      draft.records.reserve(batch_points_ * record_bytes_);
      const std::int64_t first = start + task * batch_points_;
      points.for_each(first, std::min(first + batch_points_, points.rows()),
                      [&](SpilledPoint point, const float* channels) {
                        if (neighbors) point.row = -1;
                        if (!neighbors || neighbors->contains(point.voxel))
                          pack(draft, point, channels);
                      });
      files_[task].append(draft.records);
      drafts[task] = std::move(draft);
    });
    for (int task = 0; task < tasks; ++task) list(drafts[task], task);
  }
}

void PointSpill::add(const SpilledPoint& point, const float* channels) {
  if (pending_.records.empty()) pending_.records.reserve(pending_bytes + record_bytes_);
  pack(pending_, point, channels);
  if (std::ssize(pending_.records) < pending_bytes) return;
  files_[0].append(pending_.records);
  list(pending_, 0);
}

void PointSpill::finish() {
  files_[0].append(pending_.records);
  list(pending_, 0);
  std::string().swap(pending_.records);
}

SpilledPoint PointSpill::load_point(const char* record) const {
  SpilledPoint point;
  std::memcpy(&point.row, record, sizeof point.row);
  std::memcpy(point.position.data(), record + sizeof point.row, sizeof point.position);
  placer_.set_voxel(point);
  return point;
}

void PointSpill::load(const StoredBatch& stored, const Box& box, std::string& records,
                      PointBatch& batch) const {
  const std::int64_t count = stored.end - stored.first;
  const std::int64_t channels = std::ssize(model_.features.point_channels);
  records.resize(count * record_bytes_);
  files_[stored.file].read(stored.offset, std::ssize(records), records.data());
  batch.points.resize(count);
  batch.channels.resize(count * channels);
  std::int64_t kept = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const char* record = records.data() + i * record_bytes_;
    batch.points[kept] = load_point(record);
    if (channels > 0)
      std::memcpy(&batch.channels[kept * channels], record + point_bytes, 4 * channels);
    kept += box.contains(batch.points[kept].voxel) ? 1 : 0;
  }
  batch.points.resize(kept);
  batch.channels.resize(kept * channels);
}

void PointSpill::scan(const Box& box, const RoundSink& sink) const {
  std::vector<std::string> records(threads_);
  std::vector<PointBatch> round(threads_);
  std::vector<const StoredBatch*> wanted;
  for (const StoredBatch& stored : batches_) {
    if (stored.extent.overlaps(box)) wanted.push_back(&stored);
    if (std::ssize(wanted) < threads_ && &stored != &batches_.back()) continue;
    run_fallible_tasks(std::ssize(wanted), threads_, [&](std::int64_t task) {
      load(*wanted[task], box, records[task], round[task]);
    });
    sink(std::span(round).first(wanted.size()));
    wanted.clear();
  }
}

std::int64_t PointSpill::scanned_points(const Box& box) const {
  std::int64_t count = 0;
  for (const StoredBatch& stored : batches_) {
    if (stored.extent.overlaps(box)) count += stored.end - stored.first;
  }
  return count;
}

SpilledPoint PointSpill::at(std::int64_t index) const {
  const StoredBatch& stored = *std::ranges::upper_bound(batches_, index, {}, &StoredBatch::end);
  std::array<char, point_bytes> record{};
  files_[stored.file].read(stored.offset + (index - stored.first) * record_bytes_, point_bytes,
                           record.data());
  return load_point(record.data());
}

}  // namespace pumice::detail
