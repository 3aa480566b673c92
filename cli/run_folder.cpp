// Runs one model on every cloud under a folder, reading each file while the last is computed.

#include <algorithm>
#include <filesystem>
#include <future>
#include <map>

#include <pumice/error.hpp>

#include "file_options.hpp"
#include "files.hpp"
#include "run_file.hpp"

namespace pumice::cli {
namespace {

namespace fs = std::filesystem;

struct Task {
  fs::path input;
  fs::path output;
};

void check_arguments(const Arguments& arguments) {
  std::string problem;
  if (!arguments.png.empty()) problem = "--png draws one cloud";
  if (is_same_file(arguments.input, arguments.output)) problem = "-o must name another folder";
  if (fs::exists(arguments.output)
          ? !fs::is_directory(arguments.output)
          : arguments.output.empty() || has_cloud_extension(arguments.output)) {
    problem = "-o must name a folder too, not '" + arguments.output + "'";
  }
  if (!problem.empty()) {
    throw Error(ErrorKind::value, "'" + arguments.input + "' is a folder, so " + problem);
  }
  write_encoding(arguments);
}

/// The input's own format if that can hold a class and is no array; else PLY.
std::string output_extension(const fs::path& input, const std::string& format) {
  if (!format.empty()) return format.starts_with('.') ? format : "." + format;
  try {
    const CloudFormat own = output_format(input);
    return holds_classes(own) && own != CloudFormat::npy ? input.extension().string() : ".ply";
  } catch (const Error&) {
    return ".ply";
  }
}

/// Sorted. Leaves out hidden files and folders, and the output folder.
std::vector<fs::path> find_clouds(const Arguments& arguments) {
  std::vector<fs::path> clouds;
  for (auto entry = fs::recursive_directory_iterator(arguments.input); entry != fs::end(entry);
       ++entry) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    const bool is_folder = entry->is_directory(ignored);
    if (path.filename().native().starts_with('.') ||
        (is_folder && is_same_file(path, arguments.output))) {
      entry.disable_recursion_pending();
    } else if (!is_folder && !entry->is_other(ignored) && has_cloud_extension(path)) {
      clouds.push_back(path);
    }
  }
  if (clouds.empty()) {
    throw Error(ErrorKind::file, "the folder '" + arguments.input + "' holds no point-cloud file");
  }
  std::ranges::sort(clouds);
  return clouds;
}

std::vector<Task> plan_tasks(const Arguments& arguments) {
  std::vector<Task> tasks;
  std::map<fs::path, fs::path> uses;
  const std::vector<fs::path> clouds = find_clouds(arguments);
  for (const fs::path& input : clouds) uses.emplace(fs::weakly_canonical(input), input);
  for (const fs::path& input : clouds) {
    fs::path output = arguments.output / input.lexically_relative(arguments.input);
    output.replace_extension(output_extension(input, arguments.format));
    const auto [use, is_new] = uses.emplace(fs::weakly_canonical(output), input);
    if (!is_new) {
      throw Error(ErrorKind::value, "'" + input.string() + "' would be written to '" +
                                        output.string() + "', which clashes with '" +
                                        use->second.string() + "'; rename one");
    }
    tasks.push_back({input, output});
  }
  if (!holds_classes(output_format(tasks[0].output))) {
    throw Error(ErrorKind::value, "the format '" + arguments.format + "' has no place for a class");
  }
  return tasks;
}

/// An output appears whole or not at all, so one that is newer than its sources is done.
bool is_up_to_date(const Task& task, const std::string& model) {
  std::error_code missing;
  const auto written = fs::last_write_time(task.output, missing);
  return !missing && written >= fs::last_write_time(task.input, missing) && !missing &&
         written >= fs::last_write_time(model, missing);
}

}  // namespace

void run_folder(const Arguments& arguments) {
  Stopwatch total;
  const Compute compute = choose_compute(arguments);
  const ReadOptions options = read_options(arguments);
  check_arguments(arguments);
  std::vector<Task> tasks = plan_tasks(arguments);
  const Runner runner(Model::load(arguments.model), compute.device, compute.precision);
  const auto skipped = static_cast<std::int64_t>(std::erase_if(tasks, [&](const Task& task) {
    return arguments.resume && is_up_to_date(task, arguments.model);
  }));

  Report report;
  warn_if_untrained(runner.model(), report);
  const auto start_reading = [&](std::size_t index) {
    if (index == tasks.size()) return std::future<PointCloud>();
    return std::async(std::launch::async,
                      [&, index] { return read_cloud(tasks[index].input, options); });
  };
  std::int64_t points = 0;
  std::vector<std::string> failures;
  std::future<PointCloud> next = start_reading(0);
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    next.wait();
    std::future<PointCloud> current = std::exchange(next, start_reading(index + 1));
    Arguments own = arguments;
    own.input = tasks[index].input;
    own.output = tasks[index].output;
    const std::string place = "[" + std::to_string(index + 1) + "/" + std::to_string(tasks.size()) +
                              "] " + own.input + ": ";
    try {
      const PointCloud cloud = current.get();
      fs::create_directories(tasks[index].output.parent_path());
      const Outcome outcome = FileRun(own).finish(runner, cloud);
      for (const std::string& warning : outcome.warnings) report.warn(own.input + ": " + warning);
      print_progress(place + std::to_string(cloud.size()) + " points");
      points += cloud.size();
    } catch (const std::exception& error) {
      print_progress(place + "failed: " + error.what());
      failures.push_back(own.input);
    }
  }

  describe(compute, report);
  report.add("files_written", std::ssize(tasks) - std::ssize(failures));
  report.add("files_skipped", skipped);
  report.add("files_failed", std::ssize(failures));
  report.member("failures", failures);
  report.add("points", points);
  const double seconds = total.lap();
  report.member("total_ms", seconds * 1e3);
  report.row("total", milliseconds(seconds));
  report.add("output", arguments.output);
  report.print(arguments.json);
  if (failures.empty()) return;
  throw Error(ErrorKind::file, std::to_string(failures.size()) + " file(s) failed, first '" +
                                   failures[0] + "'; --resume tries only those again");
}

}  // namespace pumice::cli
