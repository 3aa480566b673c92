#include <pumice/model.hpp>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include <nlohmann/json.hpp>
#include <pumice/io/output_file.hpp>

#include "core/installation.hpp"
#include "io/asprs.hpp"
#include "io/text.hpp"
#include "model/model_file.hpp"
#include "model/safetensors.hpp"

namespace pumice {
namespace detail {
namespace {

/// The container's metadata holds only strings, so each of ours is JSON text.
Json parse_entry(Attributes& metadata, std::string_view key) {
  const std::string what = in_quotes(key);
  return parse_json(as_text(metadata.at(key), what), what);
}

int read_version(Attributes& metadata) {
  if (metadata.find("pumice.version") == nullptr) {
    fail(ErrorKind::file,
         "not a model: this safetensors file has no 'pumice.version' and no graph in its metadata");
  }
  const std::int64_t version = as_integer(parse_entry(metadata, "pumice.version"),
                                          "the format version", 1, std::numeric_limits<int>::max());
  if (version > model_format_version) {
    fail(ErrorKind::file, "the model has format version ", version,
         ", but this release reads only ", "up to ", model_format_version, "; upgrade Pumice");
  }
  return static_cast<int>(version);
}

std::optional<Json> parse_optional_entry(Attributes& metadata, std::string_view key) {
  if (metadata.find(key) == nullptr) return std::nullopt;
  return parse_entry(metadata, key);
}

/// Returns the number of spatial axes.
int read_input(Attributes& metadata, ModelFile& file) {
  if (const auto json = parse_optional_entry(metadata, "pumice.voxel_input")) {
    Attributes input(*json, "'pumice.voxel_input'");
    const std::int64_t dims = input.integer("dims", 1, 4);
    const std::int64_t channels = input.integer("channels", 1, graph::max_stored_channels);
    input.refuse_unknown();
    for (std::int64_t i = 0; i < channels; ++i) {
      file.features.names.push_back(join_text("channel_", i));
    }
    return static_cast<int>(dims);
  }
  Json keys{{"voxel_size", parse_entry(metadata, "pumice.voxel_size")},
            {"features", parse_entry(metadata, "pumice.features")}};
  for (const std::string key : {"axes", "recipe"}) {
    if (auto json = parse_optional_entry(metadata, "pumice." + key)) keys[key] = std::move(*json);
  }
  file.features = parse_features(keys["features"]);
  file.recipe = parse_recipe(keys, file.features);
  file.recipe_json = keys.dump();
  return 3;
}

OutputKind kind_of(const graph::Type& type) {
  if (type.grid == 0) return OutputKind::points;
  switch (type.rows) {
    case graph::Rows::voxels: return OutputKind::voxels;
    case graph::Rows::batches: return OutputKind::batches;
    case graph::Rows::dense: return OutputKind::dense;
    case graph::Rows::boxes: return OutputKind::boxes;
    case graph::Rows::points: break;
  }
  fail(ErrorKind::file, "an output is on a list of points that is not the input's");
}

ClassCodes read_class_codes(const Json& json, std::size_t classes) {
  ClassCodes codes;
  std::array<bool, max_class_code + 1> is_taken{};
  for (const Json& list : as_list(json, "'pumice.class_codes'")) {
    std::vector<int>& own = codes.emplace_back();
    for (const Json& entry : as_list(list, "a class's codes")) {
      own.push_back(static_cast<int>(as_integer(entry, "a class's code", 0, max_class_code)));
      if (std::exchange(is_taken[own.back()], true)) {
        fail(ErrorKind::file, "'pumice.class_codes' holds the code ", own.back(), " twice");
      }
    }
  }
  if (codes.size() != classes || !has_all_codes(codes)) {
    fail(ErrorKind::file, "'pumice.class_codes' must give one code or more to each of the ",
         classes, " classes");
  }
  return codes;
}

bool detects(const ModelFile& file) {
  return std::ranges::count(file.output_kinds, OutputKind::boxes) > 0;
}

}  // namespace

ModelFile::ModelFile(FileBytes contents, std::filesystem::path path)
    : bytes(std::move(contents)), source(std::move(path)) {
  const SafetensorsReader reader(bytes);
  Attributes metadata(reader.metadata(), "the metadata");
  version = read_version(metadata);
  if (const auto json = parse_optional_entry(metadata, "pumice.trained")) {
    is_trained = as_boolean(*json, "'pumice.trained'");
  }
  graph.dims = read_input(metadata, *this);
  if (const auto names = parse_optional_entry(metadata, "pumice.classes")) {
    for (const Json& name : as_list(*names, "'pumice.classes'")) {
      class_names.push_back(as_name(name, "a class name"));
    }
  }
  if (const auto codes = parse_optional_entry(metadata, "pumice.class_codes")) {
    class_codes = read_class_codes(*codes, class_names.size());
  }
  const Json graph_json = parse_entry(metadata, "pumice.graph");
  metadata.refuse_unknown("pumice.");
  const graph::Value input{"input", {.channels = std::ssize(features.names)}};
  graph = read_graph(std::move(graph), {input}, graph_json, reader.tensors());
  for (const graph::GraphOutput& output : graph.outputs) {
    output_names.push_back(output.name);
    output_kinds.push_back(kind_of(graph.type_of(output.value)));
  }

  if (!class_names.empty() && !detects(*this) && std::ssize(class_names) != graph.class_channels) {
    fail(ErrorKind::file, "there are ", class_names.size(), " class names, but the output has ",
         graph.class_channels, " channels on the input's voxels");
  }
}

void check_takes_points(const ModelFile& file) {
  if (!file.recipe_json.empty()) return;
  fail(ErrorKind::value,
       "the model takes only voxelized input; export it with a recipe, or a voxel size and its "
       "features, to run it on points");
}

void check_scores_points(const ModelFile& file) {
  check_takes_points(file);
  if (file.graph.score_channels > 0) return;
  fail(ErrorKind::value,
       "the model has no output on its input's voxels, so it gives no value for each point; write "
       "its outputs to a .npz file, or take them by name from C++ or Python");
}

void check_recipe_allows_tiles(const ModelFile& file) {
  const std::string reason = file.recipe.whole_cloud_reason();
  if (reason.empty()) return;
  fail(ErrorKind::value, "the model cannot run in tiles, since ", reason,
       "; run each cloud whole, with no memory limit and no margins");
}

std::string recipe_json(const Model& model) { return file_of(model).recipe_json; }

std::string whole_cloud_reason(const Model& model) {
  return file_of(model).recipe.whole_cloud_reason();
}

}  // namespace detail

std::string_view detail::output_kind_name(OutputKind kind) {
  constexpr std::array names{"points", "voxels", "batches", "dense", "boxes"};
  return names.at(static_cast<std::size_t>(kind));
}

std::filesystem::path detail::locate_model(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (path.has_parent_path() || (fs::exists(status) && !fs::is_directory(status))) return path;
  const fs::path included = detail::library_folder().parent_path() / "share/pumice/models" /
                            (path.string() + ".safetensors");
  return fs::exists(included, ignored) ? included : path;
}

Model Model::load(const std::filesystem::path& path) {
  const std::filesystem::path file = detail::locate_model(path);
  const detail::FileBytes contents = detail::read_file(file);
  return Model(detail::while_reading(file, [&] {
    return std::make_shared<const detail::ModelFile>(contents, std::filesystem::absolute(file));
  }));
}

Model Model::from_bytes(std::span<const std::byte> bytes) {
  const detail::FileBytes contents{std::shared_ptr<char[]>(new char[bytes.size()]), bytes.size()};
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(contents.data.get()));
  try {
    return Model(std::make_shared<const detail::ModelFile>(contents));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::out_of_memory) throw;
    detail::fail(ErrorKind::file, "cannot read the model: ", error.what());
  }
}

Model detail::make_model(const NamedTexts& metadata, const NamedTensors& tensors) {
  return Model(std::make_shared<const ModelFile>(write_safetensors(metadata, tensors)));
}

void Model::save(const std::filesystem::path& path) const {
  OutputFile file(path);
  file.write(file_->bytes.view());
  file.commit();
}

std::span<const std::byte> Model::bytes() const {
  return std::as_bytes(std::span(file_->bytes.view()));
}

int Model::format_version() const { return file_->version; }

int Model::dims() const { return file_->graph.dims; }

double Model::voxel_size() const { return voxel_sizes()[0]; }

std::array<double, 3> Model::voxel_sizes() const {
  std::array<double, 3> sizes{};
  std::ranges::copy(file_->recipe.voxels.size, sizes.begin());
  return sizes;
}

const std::vector<std::string>& Model::input_channels() const { return file_->features.names; }

const std::vector<std::string>& Model::required_fields() const {
  return file_->features.required_fields;
}

const std::vector<std::string>& Model::optional_fields() const {
  return file_->features.optional_fields;
}

std::int64_t Model::output_channels() const { return file_->graph.score_channels; }

const std::vector<std::string>& Model::output_names() const { return file_->output_names; }

const std::vector<OutputKind>& Model::output_kinds() const { return file_->output_kinds; }

bool Model::detects() const { return detail::detects(*file_); }

const std::vector<std::string>& Model::class_names() const { return file_->class_names; }

std::int64_t Model::parameter_count() const { return file_->graph.parameter_count; }

bool Model::is_trained() const { return file_->is_trained; }

}  // namespace pumice
