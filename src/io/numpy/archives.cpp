#include <pumice/io/archives.hpp>

#include <map>

#include <pumice/ops/creation.hpp>

#include "core/fail.hpp"
#include "io/file.hpp"
#include "io/format_table.hpp"
#include "io/numpy/npy_header.hpp"
#include "io/numpy/npz_writer.hpp"
#include "io/numpy/zip.hpp"
#include "io/text.hpp"

namespace pumice {
namespace {

using namespace detail;

constexpr std::string_view array_suffix = ".npy";
constexpr const char* version_name = "pumice_hash_map";
constexpr int hash_map_version = 1;

/// NumPy has no bfloat16, so the name says which float32 arrays stand for that.
std::string value_name(std::size_t index, bool is_bfloat16) {
  return join_text("values_", index, is_bfloat16 ? "_bfloat16" : "");
}

HashMap hash_map_of(const NamedTensors& listed, Device device) {
  const std::map<std::string, Tensor> arrays(listed.begin(), listed.end());
  const auto array = [&](const char* name) -> const Tensor& {
    if (!arrays.contains(name))
      fail(ErrorKind::file, "it has no array '", name, "'; expected a hash map that Pumice saved");
    return arrays.at(name);
  };
  if (array(version_name).to_vector<double>() != std::vector<double>{hash_map_version}) {
    fail(ErrorKind::file, "it is a hash map of a version other than ", hash_map_version,
         "; update Pumice");
  }
  std::vector<Tensor> values;
  for (;;) {
    const auto narrow = arrays.find(value_name(values.size(), true));
    const auto found =
        narrow != arrays.end() ? narrow : arrays.find(value_name(values.size(), false));
    if (found == arrays.end()) break;
    values.push_back(found == narrow ? found->second.astype(DType::bfloat16) : found->second);
  }
  return HashMap::from_items({array("keys").to(device), array("rows"), array("free_rows")}, values);
}

}  // namespace

NamedTensors read_npz(const std::filesystem::path& path) {
  const FileBytes bytes = read_file(path);
  return while_reading(path, [&] {
    if (!is_zip(bytes.view())) fail(ErrorKind::file, "it is not a ZIP archive, as an .npz file is");
    NamedTensors arrays;
    for (const ZipMember& member : list_zip(bytes.view())) {
      if (!member.name.ends_with(array_suffix)) {
        fail(ErrorKind::file, "its member ", in_quotes(member.name), " is not a NumPy array");
      }
      arrays.emplace_back(member.name.substr(0, member.name.size() - array_suffix.size()),
                          parse_npy_array(unzip(member)).contiguous());
    }
    return arrays;
  });
}

void write_npz(const std::filesystem::path& path, const NamedTensors& arrays) {
  NamedTensors widened = arrays;
  for (auto& [name, array] : widened) array = in_numpy_dtype(array);
  OutputFile file(path);
  write_npz_arrays(file, widened);
  file.commit();
}

HashMap read_hash_map(const std::filesystem::path& path, Device device) {
  const NamedTensors arrays = read_npz(path);
  return while_reading(path, [&] { return hash_map_of(arrays, device); });
}

void write_hash_map(const std::filesystem::path& path, const HashMap& map) {
  const auto [keys, rows, free_rows] = map.items();
  NamedTensors arrays{{version_name, full({}, hash_map_version, DType::int32)},
                      {"keys", keys},
                      {"rows", rows},
                      {"free_rows", free_rows}};
  const std::vector<Tensor> values = map.values();
  for (std::size_t i = 0; i < values.size(); ++i)
    arrays.emplace_back(value_name(i, values[i].dtype() == DType::bfloat16), values[i]);
  write_npz(path, arrays);
}

}  // namespace pumice
