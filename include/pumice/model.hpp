#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <pumice/boxes.hpp>
#include <pumice/sparse/coordinates.hpp>
#include <pumice/sparse/voxelize.hpp>
#include <pumice/tensor.hpp>

namespace pumice {

class Model;
class PointCloud;

namespace detail {
struct ModelFile;
class RunnerState;

/// The file that `Model::load` reads: `path`, unless that is no file and names a model that comes
/// with Pumice.
PUMICE_API std::filesystem::path locate_model(const std::filesystem::path& path);

using NamedTexts = std::vector<std::pair<std::string, std::string>>;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
/// Writes a model file in memory, and checks it.
PUMICE_API Model make_model(const NamedTexts& metadata, const NamedTensors& tensors);

/// A JSON object with the metadata's "voxel_size", "features", "axes" and "recipe" as they are
/// stored. Empty if the model takes only voxelized input.
PUMICE_API std::string recipe_json(const Model& model);
/// Why the model's recipe rules out tiles, as a clause that starts with "it". Empty if it does not.
PUMICE_API std::string whole_cloud_reason(const Model& model);
}  // namespace detail

/// What the rows of an output stand for.
enum class OutputKind : std::uint8_t {
  points,  ///< The input's voxels, or in a run from points, the points.
  voxels,  ///< Other voxels, which the output lists.
  batches,
  dense,  ///< Every cell of a bounded grid.
  boxes,  ///< Batch, x, y, z, length, width, height, yaw, score, class, and perhaps vx and vy.
};

/// A network with its weights: an immutable, checked model file. Copies share it.
class PUMICE_API Model {
 public:
  /// Takes a file, or the name of a model that comes with Pumice: "aerial". A model file is data:
  /// loading runs no code, and checks every shape and offset.
  static Model load(const std::filesystem::path& path);
  /// Copies a model file's contents from memory.
  static Model from_bytes(std::span<const std::byte> bytes);
  /// An untrained MinkUNet for LiDAR: 0.05 m voxels, intensity, 19 classes. A seed gives the same
  /// bytes on every machine.
  static Model minkunet(std::uint64_t seed = 0);

  /// Replaces `path` whole or not at all.
  void save(const std::filesystem::path& path) const;
  /// The file's contents, valid while any copy of the model lives.
  std::span<const std::byte> bytes() const;

  int format_version() const;
  /// The number of spatial axes, from 1 to 4.
  int dims() const;
  /// Along x. 0 if the model does not say how points become voxels, and so takes only voxelized
  /// input.
  double voxel_size() const;
  /// Along x, y and z.
  std::array<double, 3> voxel_sizes() const;
  /// A name for each input channel, in order, such as "offset_x" or "intensity".
  const std::vector<std::string>& input_channels() const;
  /// The fields that a cloud needs besides its positions.
  const std::vector<std::string>& required_fields() const;
  /// The fields that it reads if a cloud has them, such as the time of a sweep.
  const std::vector<std::string>& optional_fields() const;
  /// The number of scores for each point.
  std::int64_t output_channels() const;
  const std::vector<std::string>& output_names() const;
  /// One for each of `output_names`.
  const std::vector<OutputKind>& output_kinds() const;
  /// Whether an output is boxes.
  bool detects() const;
  /// The classes of a detector's boxes. Otherwise one for each channel of the first output on the
  /// input's voxels, or none if the model does not classify.
  const std::vector<std::string>& class_names() const;
  /// Weights and biases. Batch norm's running statistics do not count.
  std::int64_t parameter_count() const;
  /// False if the weights are random, so that the predictions mean nothing.
  bool is_trained() const;

 private:
  friend class detail::RunnerState;
  friend Model detail::make_model(const detail::NamedTexts&, const detail::NamedTensors&);
  explicit Model(std::shared_ptr<const detail::ModelFile> file) : file_(std::move(file)) {}
  std::shared_ptr<const detail::ModelFile> file_;
};

/// The type of a network's weights and activations. Sums are always kept in float32.
enum class Precision : std::uint8_t {
  float32,
  tf32,  ///< float32, but GPUs that are faster that way may round each factor to 10 bits.
  float16,
  bfloat16,
};

struct RunOptions {
  /// Fills `Prediction::stages`, at the price of waiting for the device after each.
  bool time_stages = false;
  /// For global pools and dense outputs on voxelized input. By default the last batch is the
  /// highest.
  std::optional<std::int64_t> batches{};
  /// The unit of the points, which overrules their file's: "m", "ft", "us-ft", "mm", "cm", "dm",
  /// "km", "in", "yd" or a length in metres. Two, such as "m,ft", are for x and y and then for z.
  std::string units{};
  /// Finds each voxel's class on the device, and keeps no scores, which is faster. The prediction
  /// then gives `classes()`, and its scores and its outputs on the input's voxels have no columns.
  bool classes_only = false;
  /// With `classes_only`, it gives `confidence()` too.
  bool with_confidence = false;
};

struct StageTime {
  std::string name;
  double seconds = 0;
};

struct ModelOutput {
  std::string name;
  /// float32. On the input's voxels, a view of its columns of the scores. Otherwise it stays on the
  /// device: a row for each of `coordinates`, a row for each batch, a dense grid, or boxes.
  Tensor values;
  /// Set for an output on other voxels than the input's.
  std::optional<sparse::Coordinates> coordinates;
  OutputKind kind = OutputKind::points;
};

struct PUMICE_API Prediction {
  /// float32 [rows, output channels], in the input's order: the outputs that are on the input's
  /// voxels, side by side. The row of a point that is left out is NaN.
  Tensor scores;
  /// How many of those columns belong to the first such output.
  std::int64_t class_channels = 0;
  std::vector<ModelOutput> outputs;
  std::int64_t voxels = 0;
  /// Points left out because their position, or a field that the model reads, is not finite.
  std::int64_t skipped_points = 0;
  /// Of "voxelize", "maps", "layers" and "devoxelize", those that ran. Only if asked for.
  std::vector<StageTime> stages;
  /// Points left out because they are withheld, or else have an ASPRS class of noise: 7 or 18.
  std::int64_t withheld_points = 0;
  std::int64_t noise_points = 0;
  /// Points left out because they are outside the model's range, or else in a voxel beyond its cap.
  std::int64_t outside_points = 0;
  std::int64_t capped_points = 0;
  /// Doubts about the cloud, such as a field on another scale than the model's: show them to the
  /// user.
  std::vector<std::string> warnings{};
  /// The first output of boxes, on the host.
  std::optional<Boxes> boxes{};
  /// What a run with `RunOptions::classes_only` found, on the device that the scores would be on.
  std::optional<Tensor> picked_classes{};
  std::optional<Tensor> picked_confidence{};

  /// int32 [rows] on the host: the index of the first highest class channel, or -1 if one is NaN.
  Tensor classes() const;
  /// float32 [rows] on the host: the softmax of the class channels at that index. It is NaN for a
  /// row without a class, and for one whose highest score is infinite.
  Tensor confidence() const;
};

/// Writes every output as an array of its name, and the voxels of one that is on other voxels as
/// "NAME.coordinates". NumPy's `load` reads the file. The caller commits it.
PUMICE_API void write_npz(OutputFile& file, const Prediction& prediction);

/// What a model's network gets from a cloud. A point that is left out has the row -1.
struct ModelInput : sparse::Voxels {
  /// As those of a `Prediction`.
  std::vector<std::string> warnings;
};

/// A model made ready for one device. Copies share it, and any number of threads may run it at
/// once. Work goes to the calling thread's current stream.
class PUMICE_API Runner {
 public:
  /// Copies the weights to the device, and waits for that.
  explicit Runner(const Model& model, Device device = {}, Precision precision = Precision::float32);

  const Model& model() const;
  Device device() const;
  Precision precision() const;

  /// Scores for each point, on the host. The model sees the positions in metres. The scores have
  /// no columns if no output is on the input's voxels.
  Prediction run(const PointCloud& cloud, const RunOptions& options = {}) const;
  /// The same for numbers [points, columns]: x, y, z, then the model's required fields in order,
  /// then as many of its optional ones as there are. Further columns are ignored. Rows of float32
  /// or float64 go to the device as they are, so this is the fastest way in.
  Prediction run(const Tensor& points, const RunOptions& options = {}) const;
  /// Scores for each voxel, on the device. `features` is finite floats [voxels, input channels].
  /// The grid is bounded if `coordinates` is. If it is not and the model has a range, the run is on
  /// a copy with the model's extent.
  /// Kernel maps stay with `coordinates`: the first run on them waits for each strided map's row
  /// count, and later runs wait only where a layer prunes or merges.
  Prediction run(const sparse::Coordinates& coordinates, const Tensor& features,
                 const RunOptions& options = {}) const;

  /// Only the first stage of a run from points. The result is on the device.
  ModelInput voxelize(const PointCloud& cloud, const RunOptions& options = {}) const;
  ModelInput voxelize(const Tensor& points, const RunOptions& options = {}) const;

 private:
  std::shared_ptr<const detail::RunnerState> state_;
};

namespace detail {

PUMICE_API std::string_view output_kind_name(OutputKind kind);
PUMICE_API std::string_view precision_name(Precision precision);
/// Takes the enumerators' names, and "fp32", "fp16" and "bf16".
PUMICE_API Precision parse_precision(std::string_view name);

}  // namespace detail
}  // namespace pumice
