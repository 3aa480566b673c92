// Decides whether a file of a folder must be run again. File times show a changed source, but not
// another model, other options or a removed neighbour. So each output carries a stamp: a checksum
// of those, in an extended attribute.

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

constexpr const char* stamp_attribute = "user.pumice.recipe";

std::uint32_t checksum_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// A stamp depends on no absolute path, so that a survey can be moved.
std::string make_stamp(const Model& model, Precision precision, const fs::path& input,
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
  // A copied or unpacked file may keep an old mtime, but its ctime is new.
  const auto is_older = [&](const fs::path& path, bool if_missing = false) {
    Status source{};
    if (stat(path.c_str(), &source) != 0) return if_missing;
    return std::max(time(source.st_mtim), time(source.st_ctim)) <= time(written.st_mtim);
  };
  return is_older(model_file, true) && is_older(input) && std::ranges::all_of(neighbors, is_older);
}

}  // namespace

void write_stamp(const Runner& runner, const fs::path& input,
                 const std::vector<fs::path>& neighbors, const fs::path& output,
                 const FileOptions& options) {
  const std::string text =
      make_stamp(runner.model(), runner.precision(), input, neighbors, options);
  setxattr(output.c_str(), stamp_attribute, text.data(), text.size(), 0);
}

bool has_stamp(const fs::path& file) {
  return getxattr(file.c_str(), stamp_attribute, nullptr, 0) > 0;
}

bool can_store_stamps(const fs::path& path) {
  if (setxattr(path.c_str(), stamp_attribute, "-", 1, 0) != 0) return false;
  removexattr(path.c_str(), stamp_attribute);
  return true;
}

// An output appears whole or not at all, so one that is there was finished.
bool is_up_to_date(const Model& model, Precision precision, const fs::path& input,
                   const std::vector<fs::path>& neighbors, const fs::path& output,
                   const FileOptions& options) {
  if (!is_newer_than_sources(output, input, neighbors, file_of(model).source)) return false;
  std::array<char, 64> noted{};
  const ssize_t size = getxattr(output.c_str(), stamp_attribute, noted.data(), noted.size());
  // An output without a stamp was not written by a run, unless stamps cannot be stored here.
  if (size < 0) return !can_store_stamps(output);
  return std::string_view(noted.data(), size) ==
         make_stamp(model, precision, input, neighbors, options);
}

}  // namespace pumice::detail
