// Runs one model on every cloud under a folder.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <map>
#include <set>

#include "io/codecs.hpp"
#include "io/file.hpp"
#include "io/text.hpp"
#include "model/model_file.hpp"
#include "survey/file_run.hpp"
#include "survey/receptive_field.hpp"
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

/// Skips notices, hidden files and the folders in `visited`, to which it adds those that it enters.
/// A subfolder that cannot be read is listed as a file, so that it alone fails.
void add_clouds(const fs::path& folder, std::set<fs::path>& visited,
                std::vector<fs::path>& clouds) {
  if (!visited.insert(fs::canonical(folder)).second) return;
  std::vector<fs::directory_entry> entries{fs::directory_iterator(folder), {}};
  // Sorted, with links last, so that a linked folder is always found by the same path.
  std::ranges::sort(entries, {},
                    [](const auto& entry) { return std::pair(entry.is_symlink(), entry.path()); });
  for (const fs::directory_entry& entry : entries) {
    std::error_code ignored;
    if (entry.path().filename().native().starts_with('.') || is_notice(entry.path())) continue;
    const bool is_folder = entry.is_directory(ignored);
    if (is_folder && faccessat(AT_FDCWD, entry.path().c_str(), R_OK, AT_EACCESS) == 0) {
      add_clouds(entry.path(), visited, clouds);
    } else if (is_folder || (!entry.is_other(ignored) && codec_of_name(entry.path()) != nullptr)) {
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
    inputs.insert(fs::weakly_canonical(cloud));
    stems.insert(
        fs::weakly_canonical(output / cloud.lexically_relative(input)).replace_extension());
  }
  std::vector<fs::path> all;
  std::set<fs::path> visited;
  add_clouds(input, visited, all);
  for (const fs::path& cloud : all) {
    fs::path place = fs::weakly_canonical(cloud);
    if (inputs.contains(place) || fs::is_directory(place) || has_stamp(place)) continue;
    if (stems.contains(place.replace_extension()) && !can_store_stamps(output)) continue;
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
  for (const fs::path& cloud : clouds) uses.emplace(fs::weakly_canonical(cloud), cloud);
  for (const fs::path& cloud : clouds) {
    fs::path target = output / cloud.lexically_relative(input);
    target.replace_extension(output_extension(cloud, format));
    const auto [use, is_new] = uses.emplace(fs::weakly_canonical(target), cloud);
    if (!is_new) {
      fail(ErrorKind::value, quoted_path(cloud), " would be written to ", quoted_path(target),
           ", which clashes with ", quoted_path(use->second), "; rename one");
    }
    files.push_back({cloud, target});
  }
  const CloudFormat first = output_format(files[0].output);
  if (!format.empty() && !codec_of(first).holds(Holds::scores)) {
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
  } catch (const std::bad_alloc&) {
    file.error = "out of memory";
  }
}

/// For each file, the others that its margin comes from. There are none unless margins are wanted.
std::vector<std::vector<fs::path>> find_margins(const Runner& runner,
                                                std::vector<FileOutcome>& files,
                                                const FolderOptions& options) {
  std::vector<std::vector<fs::path>> neighbors(files.size());
  if (!options.margins) return neighbors;
  std::vector<CellExtent> extents(files.size(), no_extent);
  for (std::size_t i = 0; i < files.size(); ++i) {
    FileOutcome& file = files[i];
    attempt(file, [&] { extents[i] = find_extent(runner, file.input, file.output, options.file); });
    if (!options.file.on_progress) continue;
    options.file.on_progress("read", static_cast<double>(i + 1) / files.size());
  }
  const auto found = find_neighbors(runner.model(), extents);
  for (std::size_t i = 0; i < files.size(); ++i) {
    for (const std::size_t other : found[i]) neighbors[i].push_back(files[other].input);
  }
  return neighbors;
}

void run_files(const Runner& runner, std::vector<FileOutcome>& files,
               const FolderOptions& options) {
  const auto neighbors = find_margins(runner, files, options);
  std::int64_t finished = 0;
  const auto report = [&](const FileOutcome& file) {
    if (options.on_file) options.on_file(file, ++finished, std::ssize(files));
  };
  std::vector<std::size_t> to_run;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const FileOutcome& file = files[i];
    if (!file.error.empty() ||
        (options.resume && is_up_to_date(runner.model(), runner.precision(), file.input,
                                         neighbors[i], file.output, options.file))) {
      report(file);
    } else {
      to_run.push_back(i);
    }
  }

  // Without tiles, each file is read while the one before it is computed.
  const bool is_tiled = options.margins || options.file.max_memory;
  const auto start_reading = [&](std::size_t place) {
    if (is_tiled || place == to_run.size()) return std::future<PointCloud>();
    return std::async(std::launch::async, read_cloud, files[to_run[place]].input,
                      options.file.read);
  };
  std::future<PointCloud> next = start_reading(0);
  for (std::size_t place = 0; place < to_run.size(); ++place) {
    if (next.valid()) next.wait();
    std::future<PointCloud> current = std::exchange(next, start_reading(place + 1));
    FileOutcome& file = files[to_run[place]];
    attempt(file, [&] {
      if (is_tiled) {
        file.report =
            run_among(runner, file.input, neighbors[to_run[place]], file.output, options.file);
        return;
      }
      const PointCloud cloud = current.get();
      make_folder_of(file.output);
      file.report = FileRun(runner, file.input, file.output, options.file).run_whole(cloud);
      write_stamp(runner, file.input, {}, file.output, options.file);
    });
    report(file);
  }
}

}  // namespace

std::vector<FileOutcome> plan_folder(const Model& model, const fs::path& input,
                                     const fs::path& output, const FolderOptions& options) {
  check_takes_points(file_of(model));
  check_format(options.format);
  if (options.margins || options.file.max_memory) check_can_tile(model, options.file);
  try {
    check_folders(input, output, options);
    return name_outputs(input, output, options);
  } catch (const fs::filesystem_error& error) {
    fail_to_read(error.path1().empty() ? input : error.path1(), error.code().message());
  }
}

std::vector<std::vector<std::size_t>> find_neighbors(const Model& model,
                                                     const std::vector<CellExtent>& extents) {
  const ReceptiveField field(file_of(model).graph);
  std::vector<Box> boxes;
  std::vector<Box> margins;
  std::vector<std::size_t> order;
  for (const CellExtent& e : extents) {
    if (e[0] <= e[3]) order.push_back(boxes.size());
    boxes.push_back({{e[0], e[1], e[2]}, {e[3], e[4], e[5]}});
    margins.push_back(field.with_margin(boxes.back()));
  }
  // A sweep along the first axis.
  std::ranges::sort(order, {}, [&](std::size_t index) { return margins[index].low[0]; });
  std::vector<std::vector<std::size_t>> neighbors(extents.size());
  for (auto a = order.begin(); a != order.end(); ++a) {
    for (auto b = a + 1; b != order.end() && margins[*b].low[0] <= margins[*a].high[0]; ++b) {
      if (margins[*a].overlaps(boxes[*b])) neighbors[*a].push_back(*b);
      if (margins[*b].overlaps(boxes[*a])) neighbors[*b].push_back(*a);
    }
  }
  for (std::vector<std::size_t>& list : neighbors) std::ranges::sort(list);
  return neighbors;
}

FileReport run_among(const Runner& runner, const fs::path& input,
                     const std::vector<fs::path>& neighbors, const fs::path& output,
                     const FileOptions& options) {
  make_folder_of(output);
  FileReport report = neighbors.empty()
                          ? run_file(runner, input, output, options)
                          : FileRun(runner, input, output, options).run_in_tiles(neighbors);
  write_stamp(runner, input, neighbors, output, options);
  return report;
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
