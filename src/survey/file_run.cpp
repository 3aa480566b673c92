#include "survey/file_run.hpp"

#include <sys/stat.h>

#include "io/file.hpp"
#include "io/las/copc.hpp"
#include "io/numpy/npy_header.hpp"
#include "model/model_file.hpp"
#include "survey/labeller.hpp"
#include "survey/output_run.hpp"
#include "survey/sketch.hpp"

namespace pumice {
namespace detail {
namespace {

namespace fs = std::filesystem;

/// Writes a run's result for each point: the scores, or the input with its classes.
class PointRun {
 public:
  PointRun(const Runner& runner, const fs::path& input, const fs::path& output,
           const FileOptions& options)
      : model_(runner.model()),
        input_(input),
        options_(options),
        format_(output_format(output)),
        writes_scores_(codec_of(format_).holds(Holds::scores)),
        labeller_(model_, options.classes, format_),
        file_(output),
        sketch_(options.png, Shown::highest) {}

  Wanted wanted() const { return writes_scores_ ? Wanted::scores : labeller_.wanted(); }

  FileReport run(Scorer& scorer) {
    FileReport& report = scorer.report();
    scorer.read([&](const PointCloud& piece) {
      labeller_.inspect(piece);
      sketch_.measure(piece);
      if (writes_scores_ || scorer.stream_limits() == nullptr) return;
      check_stream_output(file_, piece, report.points, format_, options_.encoding,
                          *scorer.stream_limits());
    });
    check_copc_name(file_.path(), scorer.sample().metadata(), report.points);
    scorer.score();
    const WriteWarnings losses = writes_scores_ ? write_scores(scorer) : write_points(scorer);
    protect_input(input_, file_.path(), losses);
    append(report.warnings, losses);
    labeller_.add_to(report);
    warn_of_unwritten(model_, OutputKind::points, writes_scores_ ? Written::all : Written::first,
                      report);
    for (int index = 0; sketch_ && index < std::ssize(report.class_counts); ++index) {
      report.class_colors.push_back(labeller_.color_of(index));
    }
    sketch_.finish(
        scorer, [&](int label) { return labeller_.color_of(label); }, labeller_.legend());
    file_.commit();
    sketch_.commit();
    scorer.end_stage("write");
    return report;
  }

 private:
  Tensor label_and_draw(const ScoredPiece& piece) {
    Tensor labels = labeller_.label(piece);
    sketch_.draw(piece.points, piece.first_row, labels);
    return labels;
  }

  WriteWarnings write_scores(Scorer& scorer) {
    file_.write(npy_header(npy_description(DType::float32),
                           {scorer.report().points, model_.output_channels()}));
    const bool has_classes = !model_.class_names().empty();
    scorer.for_each_scores([&](const Prediction& rows) {
      const Tensor scores = rows.scores.contiguous();
      file_.write({static_cast<const char*>(scores.data()), scores.size() * sizeof(float)});
      if (has_classes) labeller_.count(rows.classes());
    });
    if (sketch_) scorer.for_each_piece([&](const ScoredPiece& piece) { label_and_draw(piece); });
    return {};
  }

  WriteWarnings write_points(Scorer& scorer) {
    const auto for_each = [&](const auto& sink) {
      scorer.for_each_piece([&](const ScoredPiece& piece) {
        sink(labeller_.with_labels(piece, label_and_draw(piece)));
      });
    };
    if (scorer.stream_limits() != nullptr) {
      return write_cloud_stream(file_, {scorer.report().points, for_each}, format_,
                                options_.encoding);
    }
    WriteWarnings losses;
    for_each([&](const PointCloud& cloud) {
      losses = write_cloud(file_, cloud, format_, options_.encoding);
    });
    return losses;
  }

  const Model& model_;
  const fs::path& input_;
  const FileOptions& options_;
  CloudFormat format_;
  bool writes_scores_;
  Labeller labeller_;
  OutputFile file_;
  Sketch sketch_;
};

}  // namespace

bool is_same_file(const fs::path& a, const fs::path& b) {
  if (a.empty() || b.empty()) return false;
  struct stat first{};
  struct stat second{};
  if (stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0) {
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
  }
  std::error_code ignored;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(a), ignored);
  return !resolved.empty() && resolved == fs::weakly_canonical(fs::absolute(b), ignored);
}

void protect_input(const fs::path& input, const fs::path& output,
                   const std::vector<std::string>& losses) {
  if (losses.empty() || !is_same_file(input, output)) return;
  fail(ErrorKind::value, "will not replace the input ", quoted_path(input), ", since the output ",
       losses[0], "; choose another name");
}

void check_output(const Model& model, const fs::path& output, const FileOptions& options) {
  check_takes_points(file_of(model));
  check_units(options);
  if (product_of(model, output) != Product::point_values) {
    return check_output_run(model, output, options);
  }
  check_scores_points(file_of(model));
  const CloudFormat format = output_format(output);
  if (!codec_of(format).holds(Holds::any_field)) {
    fail(ErrorKind::value, "cannot write ", quoted_path(output),
         ": that format has no place for a class; use one such as .ply, or .npy for scores");
  }
  const bool writes_scores = codec_of(format).holds(Holds::scores);
  if (!writes_scores) check_encoding(options.encoding, format, output);
  if (model.class_names().empty() && (!writes_scores || !options.png.empty())) {
    fail(ErrorKind::value, "the model names no classes; write its output to a .npy file");
  }
  if (writes_scores && options.classes != ClassOptions()) {
    fail(ErrorKind::value, "the options for classes need an output that holds points, but ",
         quoted_path(output), " gets scores");
  }
  const Labeller check(model, options.classes, format);
}

FileReport run_file_with(const Runner& runner, const fs::path& input, const fs::path& output,
                         const FileOptions& options, const Margin& margin,
                         std::optional<PointCloud> cloud) {
  check_output(runner.model(), output, options);
  const Product product = product_of(runner.model(), output);
  if (product == Product::boxes) {
    protect_input(input, output, {"would hold boxes and no points"});
  } else if (product == Product::arrays || codec_of(output_format(output)).holds(Holds::scores)) {
    protect_input(input, output, {"would hold scores and no points"});
  }
  protect_input(input, options.png, {"would be a picture"});
  if (is_same_file(output, options.png)) {
    fail(ErrorKind::value, "the output and the picture both name ", quoted_path(output),
         "; change one");
  }
  if (product != Product::point_values) {
    return run_for_outputs({runner, input, output, options, Wanted::scores}, std::move(cloud));
  }
  PointRun run(runner, input, output, options);
  const ScoringJob job{runner, input, output, options, run.wanted()};
  return run.run(*(cloud ? make_whole_scorer(job, std::move(cloud)) : make_scorer(job, margin)));
}

}  // namespace detail

FileReport run_file(const Runner& runner, const std::filesystem::path& input,
                    const std::filesystem::path& output, const FileOptions& options) {
  return detail::run_file_with(runner, input, output, options, {});
}

}  // namespace pumice
