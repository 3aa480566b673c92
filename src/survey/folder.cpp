#include "survey/folder.hpp"

#include <algorithm>
#include <set>

#include "io/codecs.hpp"
#include "io/file.hpp"
#include "io/text.hpp"
#include "survey/resume.hpp"

namespace pumice::detail {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);
  return error ? path : target;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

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

std::string failure_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  } catch (const fs::filesystem_error& error) {
    return error.what();
  } catch (const std::bad_alloc&) {
    return "out of memory";
  }
  return {};
}

MarginOf find_margins(const Runner& runner, std::vector<FileOutcome>& files,
                      const FileOptions& options) {
  std::vector<fs::path> inputs;
  std::vector<Footprint> footprints(files.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    FileOutcome& file = files[i];
    inputs.push_back(file.input);
    file.error = failure_of(
        [&] { footprints[i] = find_footprint(runner, file.input, file.output, options); });
    if (options.on_progress) options.on_progress("read", static_cast<double>(i + 1) / files.size());
  }
  return plan_margins(runner.model(), std::move(inputs), std::move(footprints));
}

}  // namespace pumice::detail
