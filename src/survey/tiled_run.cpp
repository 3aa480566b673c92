// A file is read into a spill of its points, scored in tiles, and read again to be written with its
// classes.

#include <pumice/views.hpp>

#include "io/cloud_stream.hpp"
#include "io/las/copc.hpp"
#include "io/las/units.hpp"
#include "io/numpy/npy_header.hpp"
#include "survey/file_run.hpp"
#include "survey/footprint.hpp"
#include "survey/resume.hpp"
#include "survey/tiles.hpp"

namespace pumice::detail {
namespace {

namespace fs = std::filesystem;

/// How the memory limit is divided between tensors and the reading of files.
struct MemoryLimits {
  MemoryLimits(const Model& model, const FileOptions& options, const fs::path& output) {
    // The overhead covers what is not a tensor: samples, buffers, stacks and the heap's waste.
    constexpr std::int64_t overhead = 12 << 20;
    constexpr std::int64_t picture_overhead = 24 << 20;
    constexpr std::int64_t least_bytes = 4 << 20;
    const std::int64_t limit = options.max_memory.value_or(std::int64_t{1} << 56);
    const std::int64_t fixed = overhead + (options.png.empty() ? 0 : picture_overhead);
    tensors = limit - limit / 32 - fixed;
    if (tensors < least_bytes) fail_limit_too_small(2 * least_bytes - tensors);
    // A piece grows in memory by up to this factor: a point of two bytes may have many scores.
    const std::int64_t growth = 48 + model.output_channels() / 2;
    stream = {std::min<std::int64_t>(tensors / growth, 8 << 20), tensors / 3,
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

/// Calls `sink` for each usable point of a file, and returns the file's metadata.
CloudMetadata read_usable_points(const Runner& runner, const fs::path& path,
                                 const FileOptions& options, const StreamLimits& limits,
                                 const PointSink& sink) {
  std::int64_t rows = 0;
  CloudStream stream(path, options.read, limits);
  stream.for_each([&](const PointCloud& piece, double /*done*/) {
    for_each_usable_point(file_of(runner.model()), feature_dtype(runner), piece, options.units,
                          rows, sink);
    rows += piece.size();
  });
  return stream.metadata();
}

}  // namespace

class FileRun::Tiled {
 public:
  explicit Tiled(FileRun& run)
      : run_(run),
        model_(file_of(run.runner_.model())),
        field_(model_.graph),
        limits_(run.runner_.model(), run.options_, run.file_.path()),
        budget_(run.runner_.device(), limits_.tensors / 2),
        input_(run.input_, run.options_.read, limits_.stream) {}

  FileReport run(const Margin& margin) {
    std::unique_ptr<PointSpill> points = read_input(margin);
    const PointCloud sample = sample_positions(*points);
    run_.end_stage("read");
    scores_.emplace(input_.points(), model_.graph.score_channels, limits_.stream.piece_bytes,
                    limits_.stream.spill_folder);
    compute(std::move(points));
    run_.end_stage("compute");
    budget_.restart(budget_.in_use() + (limits_.tensors - budget_.in_use()) / 2);
    const WriteWarnings losses = write_output();
    if (run_.picture_) draw();
    return run_.finish(sample, losses);
  }

 private:
  void progress(std::string_view stage, double done) const {
    if (run_.options_.on_progress) run_.options_.on_progress(stage, done);
  }

  std::unique_ptr<PointSpill> read_input(const Margin& margin) {
    auto points = std::make_unique<PointSpill>(model_, limits_.stream.spill_folder);
    const auto files = static_cast<double>(margin.files.size() + 1);
    FileReport& report = run_.report_;
    input_.for_each([&](const PointCloud& piece, double done) {
      const LeftOut left_out = for_each_usable_point(
          model_, feature_dtype(run_.runner_), piece, run_.options_.units, report.points,
          [&](const SpilledPoint& point, const float* channels) { points->add(point, channels); });
      report.skipped_points += left_out.not_finite;
      report.withheld_points += left_out.withheld;
      report.noise_points += left_out.noise;
      run_.record_input(piece);
      if (!codec_of(run_.format_).holds(Holds::scores)) {
        check_stream_output(run_.file_, piece, report.points, run_.format_, run_.options_.encoding,
                            limits_.stream);
      }
      progress("read", done / files);
    });
    check_copc_name(run_.file_.path(), input_.metadata(), input_.points());
    for (std::size_t i = 0; i < margin.files.size(); ++i) {
      const Box needed = box_of(margin.boxes[i]);
      read_usable_points(run_.runner_, margin.files[i], run_.options_, limits_.stream,
                         [&](SpilledPoint point, const float* channels) {
                           point.row = -1;
                           if (needed.contains(point.voxel)) points->add(point, channels);
                         });
      progress("read", static_cast<double>(i + 2) / files);
    }
    add_strays(margin.points, *points);
    points->finish();
    return points;
  }

  void add_strays(const std::vector<double>& values, PointSpill& points) const {
    std::vector<float> channels(model_.features.point_channels.size());
    for (std::size_t at = 0; at < values.size(); at += 3 + channels.size()) {
      std::copy_n(values.data() + at + 3, channels.size(), channels.data());
      points.add({-1, {values[at], values[at + 1], values[at + 2]}}, channels.data());
    }
  }

  std::int64_t usable_points() const { return run_.usable_points(); }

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
    const TileCounts counts = run_tiles(
        {run_.runner_, field_, budget_, limits_.tensors, limits_.stream.spill_folder, on_progress},
        std::move(points), *scores_);
    FileReport& report = run_.report_;
    report.tiles = counts.tiles;
    report.voxels = counts.voxels;
    if (has_no_neighbors && counts.computed_voxels > wasteful_ratio * counts.voxels) {
      report.warnings.push_back("the tiles' margins made " +
                                std::to_string(counts.computed_voxels / counts.voxels) +
                                " times the work; a higher memory limit would be faster");
    }
  }

  Prediction scores_of(std::int64_t first, std::int64_t count) {
    Prediction prediction;
    prediction.scores = scores_->read(first, count);
    prediction.class_channels = model_.graph.class_channels;
    return prediction;
  }

  /// Calls `sink(piece, first row, classes)`.
  template <class Sink>
  void for_each_classified(const Sink& sink) {
    std::int64_t first = 0;
    input_.for_each([&](const PointCloud& piece, double done) {
      const Tensor classes = empty({piece.size()}, DType::int32);
      for (std::int64_t row = 0; row < piece.size(); row += scores_->chunk_rows()) {
        const std::int64_t count = std::min(scores_->chunk_rows(), piece.size() - row);
        slice(classes, 0, row, row + count).assign(scores_of(first + row, count).classes());
      }
      sink(piece, first, classes);
      first += piece.size();
      progress("write", done);
    });
  }

  WriteWarnings write_output() {
    const bool wants_scores = codec_of(run_.format_).holds(Holds::scores);
    const std::int64_t points = input_.points();
    if (wants_scores) {
      run_.file_.write(
          npy_header(npy_description(DType::float32), {points, model_.graph.score_channels}));
    }
    for (std::int64_t first = 0; first < points; first += scores_->chunk_rows()) {
      const std::int64_t count = std::min(scores_->chunk_rows(), points - first);
      const Prediction prediction = scores_of(first, count);
      run_.record_scores(prediction);
      if (!wants_scores) continue;
      const Tensor& scores = prediction.scores;
      run_.file_.write({static_cast<const char*>(scores.data()), scores.size() * sizeof(float)});
      progress("write", static_cast<double>(first + count) / static_cast<double>(points));
    }
    if (wants_scores) return {};
    const auto for_each = [&](const auto& sink) {
      for_each_classified([&](const PointCloud& piece, std::int64_t, const Tensor& classes) {
        sink(run_.labelled(piece, classes));
      });
    };
    return write_cloud_stream(run_.file_, {points, for_each}, run_.format_, run_.options_.encoding);
  }

  /// Draws as many of the points as there is memory for, taken at even steps.
  void draw() {
    constexpr std::int64_t bytes_per_dot = 128;
    constexpr std::int64_t max_dots = 1 << 22;
    const std::int64_t step =
        input_.points() / std::min(limits_.stream.spare_bytes / bytes_per_dot, max_dots) + 1;
    const std::int64_t count = (input_.points() + step - 1) / step;
    const Tensor positions = empty({count, 3}, DType::float64);
    const Tensor labels = empty({count}, DType::int32);
    std::int64_t dots = 0;
    for_each_classified([&](const PointCloud& piece, std::int64_t first, const Tensor& classes) {
      const std::int64_t start = dots * step - first;
      const Tensor chosen = slice(classes, 0, start, {}, step);
      const std::int64_t end = dots + chosen.size();
      slice(labels, 0, dots, end).assign(chosen);
      slice(positions, 0, dots, end).assign(slice(piece.positions(), 0, start, {}, step));
      dots = end;
    });
    write_png(*run_.picture_, PointCloud::from_array(positions), labels);
  }

  FileRun& run_;
  const ModelFile& model_;
  const ReceptiveField field_;
  const MemoryLimits limits_;
  MemoryBudget budget_;
  CloudStream input_;
  std::optional<ScoreSpill> scores_;
};

FileReport FileRun::run_in_tiles(const Margin& margin) { return Tiled(*this).run(margin); }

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
  const SystemKeys system = system_keys(read_usable_points(
      runner, input, options, limits.stream,
      [&](const SpilledPoint& point, const float* channels) { clusters.add(point, channels); }));
  footprint.horizontal_system = system.horizontal;
  footprint.vertical_system = system.vertical;
  clusters.finish(footprint);
  return footprint;
}

}  // namespace pumice::detail
