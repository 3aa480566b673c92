// Runs one model on every cloud under a folder.

#include <algorithm>
#include <future>
#include <map>
#include <set>

#include "io/codecs.hpp"
#include "io/file.hpp"
#include "model/model_file.hpp"
#include "survey/file_run.hpp"
#include "survey/folder.hpp"
#include "survey/output_run.hpp"
#include "survey/resume.hpp"
#include "survey/scorer.hpp"

namespace pumice {
namespace detail {
namespace {

namespace fs = std::filesystem;

void check_folders(const fs::path& input, const fs::path& output, const FolderOptions& options) {
  if (std::error_code ignored; !fs::is_directory(input, ignored)) {
    fail_to_read(input, fs::exists(input, ignored) ? "it is not a folder" : "no such folder");
  }
  std::string problem;
  if (!options.file.png.empty()) problem = "there can be no PNG, which shows one cloud";
  if (is_same_file(input, output)) problem = "the output must be another folder";
  if (fs::exists(output) ? !fs::is_directory(output)
                         : output.empty() || codec_of_name(output) != nullptr) {
    problem = "the output must name a folder too, not " + quoted_path(output);
  }
  if (!problem.empty()) fail(ErrorKind::value, quoted_path(input), " is a folder, so ", problem);
}

std::string with_dot(const std::string& format) {
  return format.starts_with('.') ? format : "." + format;
}

/// Whether a run writes points with their classes in this format.
bool takes_classes(const Codec& codec) {
  return codec.holds(Holds::any_field) && !codec.holds(Holds::scores);
}

/// The outputs' extension, or nothing if each follows its input.
std::string common_extension(const Model& model, const std::string& format) {
  if (!format.empty()) return with_dot(format);
  return model.detects() ? ".csv" : model.output_channels() == 0 ? ".npz" : "";
}

void check_format(const Model& model, const std::string& format) {
  if (format.empty() || product_of(model, "*" + with_dot(format)) != Product::point_values) return;
  const Codec* named = codec_of_name(with_dot(format));
  if (named != nullptr && named->holds(Holds::any_field)) return;
  const auto choice = [](const Codec& row) {
    return takes_classes(row) ? row.extensions[0].substr(1) : "";
  };
  fail(ErrorKind::value, "the format ", quoted_path(format),
       named != nullptr && named->format ? " has no place for a class"
                                         : " is not one that Pumice writes",
       "; choose ", list_formats(choice, "or"), ", or npy for scores, or npz for all outputs");
}

/// The input's own format if that takes classes; else PLY.
std::string own_extension(const fs::path& input) {
  const Codec* own = codec_of_name(input);
  return own != nullptr && takes_classes(*own) ? input.extension().string() : ".ply";
}

std::vector<FileOutcome> name_outputs(const fs::path& input, const fs::path& output,
                                      const std::string& common) {
  std::vector<FileOutcome> files;
  std::map<fs::path, fs::path> uses;
  const std::vector<fs::path> clouds = find_clouds(input, output);
  for (const fs::path& cloud : clouds) uses.emplace(resolved(cloud), cloud);
  for (const fs::path& cloud : clouds) {
    fs::path target = output / cloud.lexically_relative(input);
    const fs::path extension = common.empty() ? own_extension(cloud) : common;
    // An extension of two parts, such as .copc.laz, may replace both.
    if (extension.has_extension() && extension.stem() == target.stem().extension())
      target.replace_extension();
    target.replace_extension(extension);
    files.push_back({cloud, target});
    // Anything else fails by itself, and writes nothing.
    if (!is_file(cloud)) continue;
    const auto [use, is_new] = uses.emplace(resolved(target), cloud);
    if (!is_new) {
      fail(ErrorKind::value, quoted_path(cloud), " would be written to ", quoted_path(target),
           ", which clashes with ", quoted_path(use->second), "; rename one");
    }
  }
  return files;
}

/// Options that suit no file's output are one error, and not one for each file.
void check_outputs(const Model& model, const std::vector<FileOutcome>& files,
                   const FileOptions& options) {
  std::set<fs::path> extensions;
  for (const FileOutcome& file : files) {
    if (!extensions.insert(file.output.extension()).second) continue;
    if (failure_of([&] { check_output(model, file.output, options); }).empty()) return;
  }
  check_output(model, files[0].output, options);
}

void make_folder_of(const fs::path& output) {
  std::error_code error;
  fs::create_directories(output.parent_path(), error);
  if (error) fail_to_write(output, error.message());
}

struct IdentifiedCloud {
  std::string identity;
  PointCloud cloud;
};

IdentifiedCloud read_identified(const fs::path& input, std::string identity,
                                const ReadOptions& options) {
  return {std::move(identity), read_cloud(input, options)};
}

/// Stamps a finished output. `identity` is what the input's was before it was first read.
FileReport stamped(FileReport report, const Runner& runner, const fs::path& input,
                   std::string identity, const Margin& margin, const fs::path& output,
                   const FileOptions& options) {
  report.warnings.insert(report.warnings.end(), margin.warnings.begin(), margin.warnings.end());
  if (identity_of(input) != identity) {
    identity = "changed";
    report.warnings.emplace_back("it changed during the run, so its output is out of date");
  }
  write_stamp(runner, identity, margin, output, options);
  return report;
}

void run_files(const Runner& runner, std::vector<FileOutcome>& files,
               const FolderOptions& options) {
  const MarginOf margin_of =
      options.margins ? find_margins(runner, files, options.file) : no_margin;
  std::int64_t finished = 0;
  const auto report = [&](const FileOutcome& file) {
    if (options.on_file) options.on_file(file, ++finished, std::ssize(files));
  };
  std::vector<std::size_t> to_run;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const FileOutcome& file = files[i];
    if (!file.error.empty() ||
        (options.resume && is_up_to_date(runner.model(), runner.precision(), file.input,
                                         margin_of(i), file.output, options.file))) {
      report(file);
    } else {
      to_run.push_back(i);
    }
  }

  // Without tiles, each file is read while the one before it is computed.
  const bool is_tiled = options.margins || options.file.max_memory;
  const auto start_reading = [&](std::size_t place) {
    if (is_tiled || place == to_run.size()) return std::future<IdentifiedCloud>();
    const fs::path& input = files[to_run[place]].input;
    return std::async(std::launch::async, read_identified, input, identity_of(input),
                      options.file.read);
  };
  std::future<IdentifiedCloud> next = start_reading(0);
  for (std::size_t place = 0; place < to_run.size(); ++place) {
    if (next.valid()) next.wait();
    std::future<IdentifiedCloud> current = std::exchange(next, start_reading(place + 1));
    FileOutcome& file = files[to_run[place]];
    file.error = failure_of([&] {
      if (is_tiled) {
        file.report =
            run_among(runner, file.input, margin_of(to_run[place]), file.output, options.file);
        return;
      }
      const auto [identity, cloud] = current.get();
      make_folder_of(file.output);
      file.report = stamped(run_file_with(runner, file.input, file.output, options.file, {}, cloud),
                            runner, file.input, identity, {}, file.output, options.file);
    });
    report(file);
  }
}

}  // namespace

std::vector<FileOutcome> plan_folder(const Model& model, const fs::path& input,
                                     const fs::path& output, const FolderOptions& options) {
  check_takes_points(file_of(model));
  check_format(model, options.format);
  check_units(options.file);
  const std::string common = common_extension(model, options.format);
  if (options.margins && product_of(model, "*" + common) != Product::point_values) {
    fail(ErrorKind::value, "margins need outputs with a value for each point, but these are ",
         common, " files of the model's own outputs");
  }
  if (options.margins || options.file.max_memory) check_can_tile(model, options.file);
  try {
    check_folders(input, output, options);
    std::vector<FileOutcome> files = name_outputs(input, output, common);
    check_outputs(model, files, options.file);
    return files;
  } catch (const fs::filesystem_error& error) {
    fail_to_read(error.path1().empty() ? input : error.path1(), error.code().message());
  }
}

FileReport run_among(const Runner& runner, const fs::path& input, const Margin& margin,
                     const fs::path& output, const FileOptions& options) {
  const std::string identity =
      margin.input_identity.empty() ? identity_of(input) : margin.input_identity;
  make_folder_of(output);
  return stamped(run_file_with(runner, input, output, options, margin), runner, input, identity,
                 margin, output, options);
}

}  // namespace detail

std::vector<FileOutcome> run_folder(const Runner& runner, const std::filesystem::path& input,
                                    const std::filesystem::path& output,
                                    const FolderOptions& options) {
  std::vector<FileOutcome> files = detail::plan_folder(runner.model(), input, output, options);
  detail::run_files(runner, files, options);
  return files;
}

}  // namespace pumice
