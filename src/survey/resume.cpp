// Whether a file of a folder must be run again. Times show a changed source. Another model, other
// options or a neighbour that is gone leave no such trace, so an output carries a checksum of
// those.

#include "survey/resume.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "model/model_file.hpp"

namespace pumice::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* recipe_attribute = "user.pumice.recipe";

std::uint32_t checksum_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// Has no absolute path, so that a survey can move.
std::string recipe(const Model& model, Precision precision, const fs::path& input,
                   const std::vector<fs::path>& neighbors, const FileOptions& options) {
  const ModelFile& file = file_of(model);
  std::call_once(file.has_checksum, [&] { file.checksum = checksum_of(file.bytes.view()); });
  std::string text = join_text(precision_name(precision), ' ', static_cast<int>(options.encoding),
                               options.read.delimiter, options.read.decimal);
  for (const std::string& column : options.read.columns) text += column + '\0';
  text += input.filename().native() + '\0';
  for (const fs::path& neighbor : neighbors) {
    text += neighbor.lexically_relative(input.parent_path()).native() + '\0';
  }
  return join_text(file.checksum, '-', checksum_of(text));
}

bool is_newer_than_sources(const fs::path& output, const fs::path& input,
                           const std::vector<fs::path>& neighbors, const fs::path& model_file) {
  using Status = struct stat;
  const auto time = [](const timespec& at) { return std::pair(at.tv_sec, at.tv_nsec); };
  Status written{};
  if (stat(output.c_str(), &written) != 0 || !S_ISREG(written.st_mode)) return false;
  // A copy or an archive may bring an old time of modification along, but not one of change.
  const auto is_older = [&](const fs::path& path, bool if_missing = false) {
    Status source{};
    if (stat(path.c_str(), &source) != 0) return if_missing;
    return std::max(time(source.st_mtim), time(source.st_ctim)) <= time(written.st_mtim);
  };
  return is_older(model_file, true) && is_older(input) && std::ranges::all_of(neighbors, is_older);
}

}  // namespace

void note_recipe(const Runner& runner, const fs::path& input,
                 const std::vector<fs::path>& neighbors, const fs::path& output,
                 const FileOptions& options) {
  const std::string text = recipe(runner.model(), runner.precision(), input, neighbors, options);
  setxattr(output.c_str(), recipe_attribute, text.data(), text.size(), 0);
}

bool has_recipe(const fs::path& file) {
  return getxattr(file.c_str(), recipe_attribute, nullptr, 0) > 0;
}

bool keeps_recipes(const fs::path& path) {
  if (setxattr(path.c_str(), recipe_attribute, "-", 1, 0) != 0) return false;
  removexattr(path.c_str(), recipe_attribute);
  return true;
}

// An output appears whole or not at all, so one that is there was finished.
bool is_up_to_date(const Model& model, Precision precision, const fs::path& input,
                   const std::vector<fs::path>& neighbors, const fs::path& output,
                   const FileOptions& options) {
  if (!is_newer_than_sources(output, input, neighbors, file_of(model).source)) return false;
  std::array<char, 64> noted{};
  const ssize_t size = getxattr(output.c_str(), recipe_attribute, noted.data(), noted.size());
  // An output without one is not ours, unless it could not have had one.
  if (size < 0) return !keeps_recipes(output);
  return std::string_view(noted.data(), size) ==
         recipe(model, precision, input, neighbors, options);
}

}  // namespace pumice::detail
