#include "survey/output_run.hpp"

#include <algorithm>

#include "io/file.hpp"
#include "io/text.hpp"
#include "model/model_file.hpp"
#include "survey/sketch.hpp"

namespace pumice::detail {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& path) { return lower_case(path.extension().native()); }

std::vector<std::int64_t> count_boxes(const Boxes& boxes) {
  std::vector<std::int64_t> counts(boxes.class_names.size());
  for (const pumice::Box& box : boxes.rows) {
    if (box.class_index >= std::ssize(counts)) counts.resize(box.class_index + 1);
    if (box.class_index >= 0) ++counts[box.class_index];
  }
  return counts;
}

void draw(Sketch& sketch, Scorer& scorer, const Boxes& boxes) {
  constexpr Color cloud_color = 0xd0d0cc;
  FileReport& report = scorer.report();
  std::vector<LegendEntry> legend;
  for (int index = 0; index < std::ssize(report.box_counts); ++index) {
    const std::int64_t count = report.box_counts[index];
    report.class_colors.push_back(box_color(index));
    legend.push_back(
        {join_text(name_of_class(boxes, index), "  ", count), box_color(index), count});
  }
  const PointCloud& cloud = scorer.sample();
  sketch.measure(cloud);
  sketch.outline(boxes.rows, scorer.units());
  sketch.draw(cloud, 0, zeros({cloud.size()}, DType::int32));
  sketch.finish(scorer, [](int /*label*/) { return cloud_color; }, legend);
}

}  // namespace

Product product_of(const Model& model, const fs::path& output) {
  const std::string extension = extension_of(output);
  if (extension == ".npz") return Product::arrays;
  if (!model.detects()) return Product::point_values;
  std::error_code ignored;
  if (extension == ".csv" || extension == ".json" || fs::is_other(output, ignored)) {
    return Product::boxes;
  }
  fail(ErrorKind::value, "cannot write ", quoted_path(output), ": the model finds boxes; use .csv ",
       "or .json, or .npz for all its outputs");
}

void check_output_run(const Model& model, const fs::path& output, const FileOptions& options) {
  const char* problem = nullptr;
  if (options.max_memory) problem = "a memory limit";
  if (options.encoding != Encoding::binary) problem = "an encoding";
  if (options.classes != ClassOptions()) problem = "an option for classes";
  if (!options.png.empty() && !model.detects()) problem = "a picture";
  if (problem == nullptr) return;
  fail(ErrorKind::value, problem, " needs an output with a value for each point, but ",
       quoted_path(output), " gets ",
       product_of(model, output) == Product::boxes ? "boxes" : "the model's outputs as they are");
}

FileReport run_for_outputs(const ScoringJob& job, std::optional<PointCloud> cloud) {
  const Model& model = job.runner.model();
  OutputFile file(job.output);
  Sketch sketch(job.options.png, Shown::highest);
  const auto scorer = make_whole_scorer(job, std::move(cloud));
  FileReport& report = scorer->report();
  scorer->read([](const PointCloud& /*piece*/) {});
  scorer->score();
  scorer->for_each_scores([&](const Prediction& prediction) {
    if (product_of(model, job.output) == Product::arrays) {
      write_npz(file, prediction);
    } else {
      const auto write = extension_of(job.output) == ".json" ? write_boxes_json : write_boxes_csv;
      write(file, prediction.boxes.value());
      warn_of_unwritten(model, OutputKind::boxes, Written::first, report);
    }
    if (!prediction.boxes) return;
    report.box_counts = count_boxes(*prediction.boxes);
    if (sketch) draw(sketch, *scorer, *prediction.boxes);
  });
  file.commit();
  sketch.commit();
  scorer->end_stage("write");
  return report;
}

void warn_of_unwritten(const Model& model, OutputKind kind, Written written, FileReport& report) {
  const auto& kinds = model.output_kinds();
  const auto first = static_cast<std::size_t>(std::ranges::find(kinds, kind) - kinds.begin());
  std::string names;
  for (std::size_t i = 0; i < model.output_names().size(); ++i) {
    if (written == Written::all ? kinds[i] == kind : i == first) continue;
    names += (names.empty() ? "" : ", ") + in_quotes(model.output_names()[i]);
  }
  if (names.empty()) return;
  report.warnings.push_back("did not write the output(s) " + names + "; a .npz file gets them all");
}

}  // namespace pumice::detail
