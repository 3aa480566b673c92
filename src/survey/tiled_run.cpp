// A file is read into a spill of its points, scored in tiles, and read again to be written with its
// classes.

#include <pumice/views.hpp>

#include "io/cloud_stream.hpp"
#include "io/las/units.hpp"
#include "io/picture/top_view.hpp"
#include "survey/footprint.hpp"
#include "survey/resume.hpp"
#include "survey/scorer.hpp"
#include "survey/tiles.hpp"

namespace pumice::detail {
namespace {

namespace fs = std::filesystem;

/// How the memory limit is divided between tensors and the reading of files.
struct MemoryLimits {
  MemoryLimits(const Model& model, const FileOptions& options, const fs::path& output) {
    // The overhead covers what is not a tensor: samples, buffers, stacks and the heap's waste.
    constexpr std::int64_t overhead = 12 << 20;
    constexpr std::int64_t least_bytes = 4 << 20;
    const std::int64_t limit = options.max_memory.value_or(std::int64_t{1} << 56);
    const std::int64_t fixed = overhead + (options.png.empty() ? 0 : TopView::peak_bytes);
    tensors = limit - limit / 32 - fixed;
    if (tensors < least_bytes) fail_limit_too_small(2 * least_bytes - tensors);
    // A piece grows in memory by up to this factor: a point of two bytes may have many scores.
    const std::int64_t growth = 48 + model.output_channels() / 2;
    stream = {std::min<std::int64_t>(tensors / growth, 32 << 20), tensors / 3,
              spill_folder_for(output)};
  }

  /// The bytes for tensors while tiles run. Reading and writing get half, and `stream` besides.
  std::int64_t tensors;
  StreamLimits stream;
};

/// A dtype with the range of the network's activations, which the features must fit.
DType feature_dtype(const Runner& runner) {
  return runner.precision() == Precision::float16 ? DType::float16 : DType::float32;
}

/// Calls `sink` with the usable points of each piece of a file, and returns the file's metadata.
CloudMetadata read_usable_points(const Runner& runner, const fs::path& path,
                                 const FileOptions& options, const StreamLimits& limits,
                                 const std::function<void(const UsablePoints&)>& sink) {
  std::int64_t rows = 0;
  CloudStream stream(path, options.read, limits);
  stream.for_each([&](const PointCloud& piece, double /*done*/) {
    sink({file_of(runner.model()), feature_dtype(runner), piece, options.units, rows});
    rows += piece.size();
  });
  return stream.metadata();
}

class TiledScorer final : public Scorer {
 public:
  TiledScorer(const ScoringJob& job, Margin margin)
      : Scorer(job),
        margin_(std::move(margin)),
        model_(file_of(job.runner.model())),
        field_(model_.graph),
        limits_(job.runner.model(), job.options, job.output),
        budget_(job.runner.device(), limits_.tensors / 2),
        input_(job.input, job.options.read, limits_.stream) {}

  void read(const PieceSink& sink) override {
    points_ = std::make_unique<PointSpill>(model_, limits_.stream.spill_folder,
                                           limits_.stream.piece_bytes);
    const auto files = static_cast<double>(margin_.files.size() + 1);
    input_.for_each([&](const PointCloud& piece, double done) {
      const UsablePoints usable(model_, feature_dtype(job_.runner), piece, job_.options.units,
                                report_.points);
      points_->add(usable);
      const LeftOut& left_out = usable.left_out();
      report_.points += piece.size();
      report_.skipped_points += left_out.not_finite;
      report_.withheld_points += left_out.withheld;
      report_.noise_points += left_out.noise;
      sink(piece);
      progress("read", done / files);
    });
    for (std::size_t i = 0; i < margin_.files.size(); ++i) {
      const Box needed = box_of(margin_.boxes[i]);
      read_usable_points(job_.runner, margin_.files[i], job_.options, limits_.stream,
                         [&](const UsablePoints& usable) { points_->add(usable, needed); });
      progress("read", static_cast<double>(i + 2) / files);
    }
    add_strays(margin_.points, *points_);
    points_->finish();
    sample_ = sample_positions(*points_);
    end_stage("read");
  }

  void score() override {
    const RunOptions options = run_options();
    const std::int64_t picked = options.with_confidence ? 2 : 1;
    scores_.emplace(input_.points(), options.classes_only ? picked : model_.graph.score_channels,
                    limits_.stream.piece_bytes, limits_.stream.spill_folder);
    compute(std::move(points_));
    end_stage("compute");
    budget_.restart(budget_.in_use() + (limits_.tensors - budget_.in_use()) / 2);
    conclude();
  }

  void for_each_piece(const std::function<void(const ScoredPiece&)>& sink) override {
    const bool has_confidence = job_.wanted == Wanted::confidence;
    std::int64_t first = 0;
    input_.for_each([&](const PointCloud& piece, double done) {
      const ScoredPiece scored{piece, first, empty({piece.size()}, DType::int32),
                               empty({has_confidence ? piece.size() : 0})};
      for_each_chunk(first, piece.size(), [&](std::int64_t row, const Prediction& rows) {
        const std::int64_t end = row + rows.scores.shape(0);
        slice(scored.classes, 0, row, end).assign(rows.classes());
        if (has_confidence) slice(scored.confidence, 0, row, end).assign(rows.confidence());
      });
      sink(scored);
      first += piece.size();
      progress("write", done);
    });
  }

  void for_each_scores(const std::function<void(const Prediction&)>& sink) override {
    const auto points = static_cast<double>(input_.points());
    for_each_chunk(0, input_.points(), [&](std::int64_t row, const Prediction& rows) {
      sink(rows);
      progress("write", static_cast<double>(row + rows.scores.shape(0)) / points);
    });
  }

  const StreamLimits* stream_limits() const override { return &limits_.stream; }

 private:
  void progress(std::string_view stage, double done) const {
    if (job_.options.on_progress) job_.options.on_progress(stage, done);
  }

  void add_strays(const std::vector<double>& values, PointSpill& points) const {
    const PointPlacer placer(model_);
    std::vector<float> channels(model_.features.point_channels.size());
    for (std::size_t at = 0; at < values.size(); at += 3 + channels.size()) {
      std::copy_n(values.data() + at + 3, channels.size(), channels.data());
      SpilledPoint point{-1, {values[at], values[at + 1], values[at + 2]}};
      placer.set_voxel(point);
      points.add(point, channels.data());
    }
  }

  /// A few thousand positions, which are enough to guess their unit.
  PointCloud sample_positions(const PointSpill& points) const {
    std::vector<double> values;
    for (std::int64_t i = 0; i < usable_points(); i += usable_points() / 4096 + 1) {
      for (const double value : points.at(i).position) values.push_back(value);
    }
    PointCloud sample =
        PointCloud::from_array(Tensor::from_vector(values, {std::ssize(values) / 3, 3}));
    sample.metadata() = input_.metadata();
    return sample;
  }

  void compute(std::unique_ptr<PointSpill> points) {
    constexpr std::int64_t wasteful_ratio = 4;
    const bool has_no_neighbors = points->size() == usable_points();
    const auto on_progress = [&](std::int64_t scored) {
      progress("compute", static_cast<double>(scored) / static_cast<double>(usable_points()));
    };
    progress("compute", 0);
    RunOptions options = run_options();
    options.batches = 1;
    const TileCounts counts =
        run_tiles({job_.runner, options, field_, budget_, limits_.tensors, on_progress},
                  std::move(points), *scores_);
    report_.tiles = counts.tiles;
    report_.voxels = counts.voxels;
    answered_points_ = counts.finite_points;
    if (has_no_neighbors && counts.computed_voxels > wasteful_ratio * counts.voxels) {
      report_.warnings.push_back("the tiles' margins made " +
                                 std::to_string(counts.computed_voxels / counts.voxels) +
                                 " times the work; a higher memory limit would be faster");
    }
  }

  /// Calls `sink(row, prediction)` for runs of so many rows from `first`, from which `row` counts.
  template <class Sink>
  void for_each_chunk(std::int64_t first, std::int64_t count, const Sink& sink) {
    for (std::int64_t row = 0; row < count; row += scores_->chunk_rows()) {
      sink(row, unpack(scores_->read(first + row, std::min(scores_->chunk_rows(), count - row))));
    }
  }

  /// The prediction that rows of the spill stand for.
  Prediction unpack(const Tensor& scores) const {
    Prediction prediction;
    prediction.scores = scores;
    prediction.class_channels = model_.graph.class_channels;
    if (job_.wanted == Wanted::scores) return prediction;
    const std::int64_t columns = scores.shape(1);
    const Tensor classes = empty({scores.shape(0)}, DType::int32);
    const auto* kept = scores.data<float>();
    for (std::int32_t& picked : std::span(classes.data<std::int32_t>(), classes.size())) {
      picked = std::isnan(*kept) ? -1 : static_cast<std::int32_t>(*kept);
      kept += columns;
    }
    prediction.picked_classes = classes;
    if (columns > 1) prediction.picked_confidence = select(scores, 1, 1);
    return prediction;
  }

  const Margin margin_;
  const ModelFile& model_;
  const ReceptiveField field_;
  const MemoryLimits limits_;
  MemoryBudget budget_;
  CloudStream input_;
  std::unique_ptr<PointSpill> points_;
  std::optional<ScoreSpill> scores_;
};

}  // namespace

std::unique_ptr<Scorer> make_tiled_scorer(const ScoringJob& job, const Margin& margin) {
  return std::make_unique<TiledScorer>(job, margin);
}

void check_can_tile(const Model& model, const FileOptions& options) {
  const ReceptiveField field(file_of(model).graph);
  const MemoryLimits limits(model, options, {});
}

Footprint find_footprint(const Runner& runner, const fs::path& input, const fs::path& output,
                         const FileOptions& options) {
  const MemoryLimits limits(runner.model(), options, output);
  const MemoryBudget budget(runner.device(), limits.tensors / 2);
  const ModelFile& model = file_of(runner.model());
  Footprint footprint{identity_of(input)};
  ClusterFinder clusters(model, ReceptiveField(model.graph));
  const SystemKeys system = system_keys(
      read_usable_points(runner, input, options, limits.stream, [&](const UsablePoints& usable) {
        usable.for_each(0, usable.rows(), std::bind_front(&ClusterFinder::add, &clusters));
      }));
  footprint.horizontal_system = system.horizontal;
  footprint.vertical_system = system.vertical;
  clusters.finish(footprint);
  return footprint;
}

}  // namespace pumice::detail
