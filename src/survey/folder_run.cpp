// Runs one model on every cloud under a folder.

#include <algorithm>
#include <future>
#include <map>
#include <set>

#include "io/codecs.hpp"
#include "io/file.hpp"
#include "io/text.hpp"
#include "model/model_file.hpp"
#include "survey/file_run.hpp"
#include "survey/resume.hpp"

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

void check_format(const std::string& format) {
  if (format.empty()) return;
  const Codec* named = codec_of_name(with_dot(format));
  if (named != nullptr && named->holds(Holds::any_field)) return;
  const auto choice = [](const Codec& row) {
    return takes_classes(row) ? row.extensions[0].substr(1) : "";
  };
  fail(ErrorKind::value, "the format ", quoted_path(format),
       named != nullptr && named->format ? " has no place for a class"
                                         : " is not one that Pumice writes",
       "; choose ", list_formats(choice, "or"), ", or npy for scores");
}

/// The input's own format if that takes classes; else PLY.
std::string output_extension(const fs::path& input, const std::string& format) {
  if (!format.empty()) return with_dot(format);
  const Codec* own = codec_of_name(input);
  return own != nullptr && takes_classes(*own) ? input.extension().string() : ".ply";
}

/// Surveys come with README and licence files, whose extension is also that of points as text.
bool is_notice(const fs::path& path) {
  const std::string name = lower_case(path.filename().native());
  return (name.starts_with("readme") && name.ends_with(".txt")) || name == "license.txt" ||
         name == "licence.txt";
}

/// The path with its links resolved, or as it is if one of them is broken.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);
  return error ? path : target;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Skips notices, hidden files and the folders in `visited`, to which it adds those that it enters.
/// A subfolder that cannot be read is listed as a file, so that it alone fails.
void add_clouds(const fs::path& folder, std::set<fs::path>& visited,
                std::vector<fs::path>& clouds) {
  if (!visited.insert(fs::canonical(folder)).second) return;
  std::vector<fs::directory_entry> entries{fs::directory_iterator(folder), {}};
  // Sorted, with links last, so that a linked folder is always found by the same path.
  std::ranges::sort(entries, {}, [](const auto& entry) {
    std::error_code ignored;
    return std::pair(entry.is_symlink(ignored), entry.path());
  });
  for (const fs::directory_entry& entry : entries) {
    std::error_code ignored;
    if (entry.path().filename().native().starts_with('.') || is_notice(entry.path())) continue;
    if (entry.is_directory(ignored)) {
      try {
        add_clouds(entry.path(), visited, clouds);
      } catch (const fs::filesystem_error&) {
        clouds.push_back(entry.path());
      }
    } else if (!entry.is_other(ignored) && codec_of_name(entry.path()) != nullptr) {
      clouds.push_back(entry.path());
    }
  }
}

/// Where the output folder lies in the input, its files are not run and may be replaced. That is
/// right only for earlier outputs. `clouds` is those outside it.
void protect_clouds_in_output(const fs::path& input, const fs::path& output,
                              const std::vector<fs::path>& clouds) {
  std::set<fs::path> inputs;
  std::set<fs::path> stems;
  for (const fs::path& cloud : clouds) {
    inputs.insert(resolved(cloud));
    stems.insert(resolved(output / cloud.lexically_relative(input)).replace_extension());
  }
  std::vector<fs::path> all;
  std::set<fs::path> visited;
  add_clouds(input, visited, all);
  for (const fs::path& cloud : all) {
    fs::path place = resolved(cloud);
    if (inputs.contains(place) || !is_file(place) || has_stamp(place)) continue;
    if (stems.contains(place.replace_extension()) && !has_attributes(output)) continue;
    fail(ErrorKind::value, "the output folder lies in the input and holds ", quoted_path(cloud),
         ", which is not known as an earlier output and would be skipped or replaced; choose a ",
         "new output folder, or one outside the input");
  }
}

/// The clouds under `input` but outside the output folder, sorted.
std::vector<fs::path> find_clouds(const fs::path& input, const fs::path& output) {
  std::vector<fs::path> clouds;
  std::set<fs::path> visited;
  if (fs::exists(output)) visited.insert(fs::canonical(output));
  add_clouds(input, visited, clouds);
  if (fs::exists(output)) protect_clouds_in_output(input, output, clouds);
  if (clouds.empty()) {
    fail(ErrorKind::file, "the folder ", quoted_path(input), " holds no point-cloud file");
  }
  std::ranges::sort(clouds);
  return clouds;
}

std::vector<FileOutcome> name_outputs(const fs::path& input, const fs::path& output,
                                      const FolderOptions& options) {
  const std::string& format = options.format;
  std::vector<FileOutcome> files;
  std::map<fs::path, fs::path> uses;
  const std::vector<fs::path> clouds = find_clouds(input, output);
  for (const fs::path& cloud : clouds) uses.emplace(resolved(cloud), cloud);
  for (const fs::path& cloud : clouds) {
    fs::path target = output / cloud.lexically_relative(input);
    const fs::path extension = output_extension(cloud, format);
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
  if (format.empty()) return files;
  if (const CloudFormat first = output_format(files[0].output);
      !codec_of(first).holds(Holds::scores)) {
    check_encoding(options.file.encoding, first, files[0].output);
  }
  return files;
}

void make_folder_of(const fs::path& output) {
  std::error_code error;
  fs::create_directories(output.parent_path(), error);
  if (error) fail_to_write(output, error.message());
}

/// Records a file's failure, so that the others still run. A callback's exception passes through.
template <class Work>
void attempt(FileOutcome& file, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    file.error = error.what();
  } catch (const fs::filesystem_error& error) {
    file.error = error.what();
  } catch (const std::bad_alloc&) {
    file.error = "out of memory";
  }
}

MarginOf find_margins(const Runner& runner, std::vector<FileOutcome>& files,
                      const FolderOptions& options) {
  if (!options.margins) return [](std::size_t /*file*/) { return Margin(); };
  std::vector<fs::path> inputs;
  std::vector<Footprint> footprints(files.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    FileOutcome& file = files[i];
    inputs.push_back(file.input);
    attempt(file,
            [&] { footprints[i] = find_footprint(runner, file.input, file.output, options.file); });
    if (!options.file.on_progress) continue;
    options.file.on_progress("read", static_cast<double>(i + 1) / files.size());
  }
  return plan_margins(runner.model(), std::move(inputs), std::move(footprints));
}

struct IdentifiedCloud {
  std::string identity;
  PointCloud cloud;
};

IdentifiedCloud identify_and_read(const fs::path& input, const ReadOptions& options) {
  return {identity_of(input), read_cloud(input, options)};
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
  const MarginOf margin_of = find_margins(runner, files, options);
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
    return std::async(std::launch::async, identify_and_read, files[to_run[place]].input,
                      options.file.read);
  };
  std::future<IdentifiedCloud> next = start_reading(0);
  for (std::size_t place = 0; place < to_run.size(); ++place) {
    if (next.valid()) next.wait();
    std::future<IdentifiedCloud> current = std::exchange(next, start_reading(place + 1));
    FileOutcome& file = files[to_run[place]];
    attempt(file, [&] {
      if (is_tiled) {
        file.report =
            run_among(runner, file.input, margin_of(to_run[place]), file.output, options.file);
        return;
      }
      const auto [identity, cloud] = current.get();
      make_folder_of(file.output);
      file.report = stamped(FileRun(runner, file.input, file.output, options.file).run_whole(cloud),
                            runner, file.input, identity, {}, file.output, options.file);
    });
    report(file);
  }
}

}  // namespace

std::vector<FileOutcome> plan_folder(const Model& model, const fs::path& input,
                                     const fs::path& output, const FolderOptions& options) {
  check_scores_points(file_of(model));
  check_format(options.format);
  check_units(options.file);
  if (options.margins || options.file.max_memory) check_can_tile(model, options.file);
  try {
    check_folders(input, output, options);
    return name_outputs(input, output, options);
  } catch (const fs::filesystem_error& error) {
    fail_to_read(error.path1().empty() ? input : error.path1(), error.code().message());
  }
}

FileReport run_among(const Runner& runner, const fs::path& input, const Margin& margin,
                     const fs::path& output, const FileOptions& options) {
  const std::string identity =
      margin.input_identity.empty() ? identity_of(input) : margin.input_identity;
  make_folder_of(output);
  FileReport report = margin.files.empty() && margin.points.empty()
                          ? run_file(runner, input, output, options)
                          : FileRun(runner, input, output, options).run_in_tiles(margin);
  return stamped(std::move(report), runner, input, identity, margin, output, options);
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
