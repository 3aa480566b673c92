#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <pumice/hash_map.hpp>
#include <pumice/tensor.hpp>

// NumPy's `.npz` archives. A writer replaces the file as OutputFile does.
namespace pumice {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// The arrays in the archive's order, each as `read_npy` gives it. They may be compressed.
PUMICE_API NamedTensors read_npz(const std::filesystem::path& path);
/// As `numpy.savez` does, with each tensor as `write_npy` takes it.
PUMICE_API void write_npz(const std::filesystem::path& path, const NamedTensors& arrays);

/// A map with the keys, rows and values of the one that was written.
PUMICE_API HashMap read_hash_map(const std::filesystem::path& path, Device device = {});
/// No other thread may change the map meanwhile.
PUMICE_API void write_hash_map(const std::filesystem::path& path, const HashMap& map);

}  // namespace pumice
