#pragma once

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

#include <pumice/sparse/coordinates.hpp>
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
}  // namespace detail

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
  /// 0 if the model does not say how points become voxels, and so takes only voxelized input.
  double voxel_size() const;
  /// A name for each input channel, in order, such as "offset_x" or "intensity".
  const std::vector<std::string>& input_channels() const;
  /// The fields that a cloud needs besides its positions.
  const std::vector<std::string>& required_fields() const;
  /// The number of scores for each point.
  std::int64_t output_channels() const;
  const std::vector<std::string>& output_names() const;
  /// One for each channel of the first output on the input's voxels, or none if the model does not
  /// classify.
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
};

struct StageTime {
  std::string name;
  double seconds = 0;
};

struct ModelOutput {
  std::string name;
  /// float32. On the input's voxels, a view of its columns of the scores. Otherwise it stays on the
  /// device: a row for each of `coordinates`, a row for each batch, or a dense grid.
  Tensor values;
  /// Set for an output on other voxels than the input's.
  std::optional<sparse::Coordinates> coordinates;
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

  /// int32 [rows] on the host: the index of the first highest class channel, or -1 if one is NaN.
  Tensor classes() const;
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
  /// The same for numbers [points, columns]: x, y, z, then the model's required fields in order.
  /// Further columns are ignored.
  Prediction run(const Tensor& points, const RunOptions& options = {}) const;
  /// Scores for each voxel, on the device. `features` is finite floats [voxels, input channels].
  /// The grid is bounded if `coordinates` is, whereas that of points never is.
  /// Kernel maps stay with `coordinates`: the first run on them waits for each strided map's row
  /// count, and later runs wait only where a layer prunes or merges.
  Prediction run(const sparse::Coordinates& coordinates, const Tensor& features,
                 const RunOptions& options = {}) const;

 private:
  std::shared_ptr<const detail::RunnerState> state_;
};

namespace detail {

PUMICE_API std::string_view precision_name(Precision precision);
/// Takes the enumerators' names, and "fp32", "fp16" and "bf16".
PUMICE_API Precision parse_precision(std::string_view name);

}  // namespace detail
}  // namespace pumice
