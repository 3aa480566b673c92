#include <pumice/model.hpp>

#include <algorithm>
#include <limits>

#include <pumice/io/output_file.hpp>

#include "io/text.hpp"
#include "network/model_file.hpp"

namespace pumice {
namespace detail {
namespace {

/// The container's metadata holds only strings, so each of ours is JSON text.
Json parse_entry(Members& metadata, std::string_view key) {
  const std::string what = in_quotes(key);
  return parse_json(metadata.at(key).text(what), what);
}

int read_version(Members& metadata) {
  if (metadata.find("pumice.version") == nullptr) {
    fail(ErrorKind::file,
         "not a model: this safetensors file has no 'pumice.version' and no graph in its metadata");
  }
  const std::int64_t version =
      parse_entry(metadata, "pumice.version")
          .integer("the format version", 1, std::numeric_limits<int>::max());
  if (version > model_format_version) {
    fail(ErrorKind::file, "the model has format version ", version, ", but this release reads only ",
         "up to ", model_format_version, "; upgrade Pumice");
  }
  return static_cast<int>(version);
}

}  // namespace

ModelFile::ModelFile(FileBytes contents) : bytes(std::move(contents)) {
  const SafetensorsReader reader(bytes);
  Members metadata(reader.metadata(), "the metadata");
  version = read_version(metadata);
  voxel_size = parse_entry(metadata, "pumice.voxel_size").positive_number("the voxel size");
  if (metadata.find("pumice.trained") != nullptr) {
    is_trained = parse_entry(metadata, "pumice.trained").boolean("'pumice.trained'");
  }
  if (metadata.find("pumice.classes") != nullptr) {
    const Json names = parse_entry(metadata, "pumice.classes");
    for (const Json& name : names.array("'pumice.classes'")) {
      class_names.push_back(name.name("a class name"));
    }
  }
  features = parse_features(parse_entry(metadata, "pumice.features"));
  const Json graph_json = parse_entry(metadata, "pumice.graph");
  metadata.refuse_unknown("pumice.");
  graph = parse_graph(graph_json, reader.tensors(), std::ssize(features.names));

  const std::int64_t scores = graph.nodes[graph.output].channels;
  if (!class_names.empty() && std::ssize(class_names) != scores) {
    fail(ErrorKind::file, "there are ", class_names.size(), " class names, but the output has ",
         scores, " channels");
  }
}

}  // namespace detail

Model Model::load(const std::filesystem::path& path) {
  const detail::FileBytes contents = detail::read_file(path);
  return Model(detail::while_reading(
      path, [&] { return std::make_shared<const detail::ModelFile>(contents); }));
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

void Model::save(const std::filesystem::path& path) const {
  OutputFile file(path);
  file.write(file_->bytes.view());
  file.commit();
}

std::span<const std::byte> Model::bytes() const {
  return std::as_bytes(std::span(file_->bytes.view()));
}

int Model::format_version() const { return file_->version; }

double Model::voxel_size() const { return file_->voxel_size; }

const std::vector<std::string>& Model::input_channels() const { return file_->features.names; }

const std::vector<std::string>& Model::required_fields() const {
  return file_->features.required_fields;
}

std::int64_t Model::output_channels() const {
  return file_->graph.nodes[file_->graph.output].channels;
}

const std::vector<std::string>& Model::class_names() const { return file_->class_names; }

std::int64_t Model::parameter_count() const { return file_->graph.parameter_count; }

bool Model::is_trained() const { return file_->is_trained; }

}  // namespace pumice
