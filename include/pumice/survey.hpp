#pragma once

// Running a model from file to file, as `pumice run` does: at any size, and on many files.

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/formats.hpp>
#include <pumice/io/labelling.hpp>
#include <pumice/model.hpp>

namespace pumice {

/// Codes for some of a model's classes, by name, in place of its own. A run writes each class's
/// first code, and an evaluation takes any of them for that class.
using NamedCodes = std::map<std::string, std::vector<int>>;

/// How a run writes each point's class into a cloud.
struct ClassOptions {
  NamedCodes codes{};
  /// A point whose `classification` is one of these codes keeps it. The model still sees the point.
  std::vector<int> keep{};
  /// The field for the classes. It gets their codes if each has one, and else their indices. By
  /// default, codes go to a LAS file's `classification`, and indices to `predicted_class`.
  std::string field{};
  /// Adds the field `confidence`: the probability of the model's best class, or 0 if it gave none.
  bool confidence = false;
  /// A point with a lower confidence is left unclassified: it gets the code 1, or the index -1.
  double min_confidence = 0;

  bool operator==(const ClassOptions&) const = default;
};

struct FileOptions {
  ReadOptions read{};
  Encoding encoding = Encoding::binary;
  /// The bytes that the run may add to the process's memory, host and device together. If set, the
  /// cloud is streamed through temporary files beside the output, and run in tiles.
  std::optional<std::int64_t> max_memory{};
  /// If not empty, a PNG file of the classes or the boxes, seen from above.
  std::filesystem::path png{};
  /// For a run in tiles: "read", "compute" or "write", and the share of that which is done. It may
  /// end the run with an exception of its own type.
  std::function<void(std::string_view stage, double done)> on_progress{};
  /// As `RunOptions::units`. The output keeps the input's coordinates.
  std::string units{};
  ClassOptions classes{};
};

struct FileReport {
  std::int64_t points = 0;
  /// Points left out because their position, or a field that the model reads, is not finite.
  std::int64_t skipped_points = 0;
  std::int64_t voxels = 0;
  std::int64_t tiles = 1;
  /// The points in each of the model's classes.
  std::vector<std::int64_t> class_counts{};
  /// Where the output holds the classes. Empty for scores.
  std::string class_field{};
  std::vector<StageTime> stages{};
  /// One line each: show them to the user.
  std::vector<std::string> warnings{};
  /// Points left out because they are withheld, or else have an ASPRS class of noise: 7 or 18.
  std::int64_t withheld_points = 0;
  std::int64_t noise_points = 0;
  /// What x and y, and z, were multiplied by to give the model metres.
  double horizontal_unit_metres = 1;
  double vertical_unit_metres = 1;
  /// What `class_field` holds for each of the model's classes: its code, or else its index.
  std::vector<int> class_codes{};
  /// Each class's colour in the picture, as 0xRRGGBB. Empty without a picture.
  std::vector<std::uint32_t> class_colors{};
  /// Points that kept their class, and those below the least confidence. Neither kind is in
  /// `class_counts`.
  std::int64_t kept_points = 0;
  std::int64_t uncertain_points = 0;
  /// Points left out because they are outside the model's range, or else in a voxel beyond its cap.
  std::int64_t outside_points = 0;
  std::int64_t capped_points = 0;
  /// The boxes of each of a detector's classes. `class_counts` is then empty.
  std::vector<std::int64_t> box_counts{};
};

/// A `.npz` output gets all of the model's outputs, and a `.npy` one each point's scores. A
/// detector's `.csv` or `.json` gets its boxes. Any other gets the input with its classes. It
/// appears whole or not at all. A run in tiles gives the whole cloud's result.
PUMICE_API FileReport run_file(const Runner& runner, const std::filesystem::path& input,
                               const std::filesystem::path& output,
                               const FileOptions& options = {});

/// What became of one file of a folder.
struct FileOutcome {
  std::filesystem::path input;
  std::filesystem::path output;
  /// Unset if the file failed, or if its output was up to date.
  std::optional<FileReport> report{};
  /// Empty unless it failed.
  std::string error{};
};

struct FolderOptions {
  FileOptions file{};
  /// The outputs' extension. By default each input's, or ".ply" where that cannot hold a class;
  /// ".csv" for boxes; and ".npz" for a model that gives neither those nor a value for each point.
  std::string format{};
  /// The files are parts of one cloud: each is run with the points that lie near it in the others.
  bool margins = false;
  /// Skips each file whose output was made from the same files, with this model and these options.
  bool resume = false;
  /// After each file, with how many are finished. An exception from it ends the run.
  std::function<void(const FileOutcome& outcome, std::int64_t finished, std::int64_t files)>
      on_file{};
};

/// Runs each cloud under `input`, sorted by path, and carries on past those that fail.
PUMICE_API std::vector<FileOutcome> run_folder(const Runner& runner,
                                               const std::filesystem::path& input,
                                               const std::filesystem::path& output,
                                               const FolderOptions& options = {});

namespace detail {

/// Bytes, from text such as "2GB", "512 MiB" or "1.5g".
PUMICE_API std::int64_t parse_memory_size(std::string_view text);

/// The codes that the model's file gives its classes, or else those of their ASPRS names, with
/// `given` in their place.
PUMICE_API ClassCodes class_codes(const Model& model, const NamedCodes& given = {});

/// Whether both name one file, through any links, or would once it is made.
PUMICE_API bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// Throws if the output would replace the input with something less.
PUMICE_API void protect_input(const std::filesystem::path& input,
                              const std::filesystem::path& output,
                              const std::vector<std::string>& losses);

// The steps of `run_folder`, for spreading it over processes.

/// The lowest cell on each axis, then the highest.
using CellExtent = std::array<std::int64_t, 6>;

/// Where a file's points lie. That of a file which cannot be read is empty.
struct Footprint {
  /// Changes whenever the file does.
  std::string identity{};
  /// Equal for files in the same coordinate system, and empty if the file states none.
  std::string horizontal_system{};
  std::string vertical_system{};
  /// One for each cluster of points.
  std::vector<CellExtent> boxes{};
  /// For each cluster of a few stray points, their positions and channels, point by point, so that
  /// the file need not be read for them. Empty for any other cluster.
  std::vector<std::vector<double>> points{};
};

/// What a file needs from the others. It is empty in a run without margins.
struct Margin {
  /// That of the file's own footprint.
  std::string input_identity{};
  /// The files to read, and the box that is needed of each.
  std::vector<std::filesystem::path> files{};
  std::vector<CellExtent> boxes{};
  /// The stray points of further files.
  std::vector<double> points{};
  /// Of the identities of all those files.
  std::uint32_t checksum = 0;
  std::vector<std::string> warnings{};
};

/// Takes a file's index.
using MarginOf = std::function<Margin(std::size_t file)>;

/// Checks the job, and gives each file's input and output.
PUMICE_API std::vector<FileOutcome> plan_folder(const Model& model,
                                                const std::filesystem::path& input,
                                                const std::filesystem::path& output,
                                                const FolderOptions& options);
PUMICE_API Footprint find_footprint(const Runner& runner, const std::filesystem::path& input,
                                    const std::filesystem::path& output,
                                    const FileOptions& options);
/// Takes a footprint for each input.
PUMICE_API MarginOf plan_margins(const Model& model, std::vector<std::filesystem::path> inputs,
                                 std::vector<Footprint> footprints);
PUMICE_API bool is_up_to_date(const Model& model, Precision precision,
                              const std::filesystem::path& input, const Margin& margin,
                              const std::filesystem::path& output, const FileOptions& options);
/// `run_file`, with a margin. Makes the output's folder.
PUMICE_API FileReport run_among(const Runner& runner, const std::filesystem::path& input,
                                const Margin& margin, const std::filesystem::path& output,
                                const FileOptions& options);

}  // namespace detail
}  // namespace pumice
