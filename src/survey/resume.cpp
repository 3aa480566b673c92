// Decides whether a file of a folder must be run again. Each output has a stamp, which names the
// input as it was read, its margin, the model, the options and the output itself. It is kept in an
// extended attribute, or in a hidden file beside the output where there are none.

#include "survey/resume.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <zlib.h>

#include <array>
#include <chrono>
#include <fstream>
#include <set>
#include <thread>

#include "core/fail.hpp"
#include "model/model_file.hpp"

namespace pumice::detail {
namespace {

namespace fs = std::filesystem;
using Status = struct stat;
using std::chrono::nanoseconds;

constexpr const char* stamp_attribute = "user.pumice.recipe";

nanoseconds time_of(const timespec& at) {
  // Far from overflow, whatever date a file claims.
  constexpr std::int64_t latest = std::int64_t{1} << 32;
  return std::chrono::seconds(std::clamp<std::int64_t>(at.tv_sec, -latest, latest)) +
         nanoseconds(at.tv_nsec);
}

std::optional<Status> regular_status(const fs::path& file) {
  Status status{};
  if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status;
}

/// File times advance in ticks, so a second change within one tick would leave no trace.
void wait_for_next_tick(const timespec& changed) {
  const std::chrono::milliseconds tick(changed.tv_nsec == 0 ? 2000 : 20);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - time_of(changed);
  if (age > -tick && age < tick) std::this_thread::sleep_for(tick - age);
}

fs::path stamp_file_of(const fs::path& output) {
  return output.parent_path() / ("." + output.filename().native() + ".pumice");
}

/// A stamp depends on no path, so that a survey can be moved within its file system.
std::string make_stamp(const Model& model, Precision precision, const std::string& identity,
                       const Margin& margin, const Status& output, const FileOptions& options) {
  const ModelFile& file = file_of(model);
  std::call_once(file.has_checksum, [&] { file.checksum = checksum_of(file.bytes.view()); });
  std::string text = join_text(precision_name(precision), ' ', static_cast<int>(options.encoding),
                               options.read.delimiter, options.read.decimal, options.units, '\0');
  for (const std::string& column : options.read.columns) text += column + '\0';
  if (const ClassOptions& classes = options.classes; classes != ClassOptions()) {
    text += join_text('\0', classes.field, '\0', classes.confidence, ' ', std::hexfloat,
                      classes.min_confidence);
    for (const int code : std::set(classes.keep.begin(), classes.keep.end())) {
      text += join_text(' ', code);
    }
    for (const auto& [name, codes] : classes.codes) {
      text += join_text('\0', name);
      for (const int code : codes) text += join_text(' ', code);
    }
  }
  return join_text(file.checksum, '-', checksum_of(text), '-', identity, '-', margin.checksum, '-',
                   output.st_size, '-', time_of(output.st_mtim).count());
}

std::string read_stamp(const fs::path& output) {
  std::array<char, 256> text{};
  ssize_t size = getxattr(output.c_str(), stamp_attribute, text.data(), text.size());
  if (size < 0 && regular_status(stamp_file_of(output))) {
    size = std::ifstream(stamp_file_of(output)).read(text.data(), text.size()).gcount();
  }
  return {text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace

std::uint32_t checksum_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// A copied or unpacked file may keep an old mtime, but its ctime is new. The device's number is
// left out, since it differs between the machines of a cluster.
std::string identity_of(const fs::path& file) {
  const auto status = regular_status(file);
  if (!status) return {};
  wait_for_next_tick(status->st_ctim);
  return join_text(status->st_ino, ':', status->st_size, ':', time_of(status->st_mtim).count(), ':',
                   time_of(status->st_ctim).count());
}

// If the stamp cannot be stored, the output is only made again.
void write_stamp(const Runner& runner, const std::string& identity, const Margin& margin,
                 const fs::path& output, const FileOptions& options) {
  const auto written = regular_status(output);
  if (!written) return;
  const std::string text =
      make_stamp(runner.model(), runner.precision(), identity, margin, *written, options);
  if (setxattr(output.c_str(), stamp_attribute, text.data(), text.size(), 0) == 0) return;
  std::error_code ignored;
  fs::remove(stamp_file_of(output), ignored);
  std::ofstream(stamp_file_of(output)) << text;
}

bool has_stamp(const fs::path& file) { return !read_stamp(file).empty(); }

bool has_attributes(const fs::path& folder) {
  if (setxattr(folder.c_str(), stamp_attribute, "-", 1, 0) != 0) return false;
  removexattr(folder.c_str(), stamp_attribute);
  return true;
}

// An output appears whole or not at all, so one that is there was finished.
bool is_up_to_date(const Model& model, Precision precision, const fs::path& input,
                   const Margin& margin, const fs::path& output, const FileOptions& options) {
  const auto written = regular_status(output);
  if (!written) return false;
  if (const auto source = regular_status(file_of(model).source);
      source &&
      std::max(time_of(source->st_mtim), time_of(source->st_ctim)) > time_of(written->st_mtim)) {
    return false;
  }
  const std::string identity = identity_of(input);
  return !identity.empty() &&
         read_stamp(output) == make_stamp(model, precision, identity, margin, *written, options);
}

}  // namespace pumice::detail
