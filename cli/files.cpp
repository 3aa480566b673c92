#include "files.hpp"

#include <array>
#include <filesystem>
#include <fstream>

#include <pumice/model.hpp>

namespace pumice::cli {

namespace fs = std::filesystem;

bool is_model_file(const std::string& path) {
  if (detail::locate_model(path) != path) return true;
  std::error_code ignored;
  std::array<char, 10> start{};
  // Only regular files are inspected, because reading from a pipe would consume its first bytes.
  if (!fs::is_regular_file(path, ignored) ||
      !std::ifstream(path, std::ios::binary).read(start.data(), start.size())) {
    return path.ends_with(".safetensors");
  }
  return std::string_view(start.data() + 4, 6) == std::string_view("\0\0\0\0{\"", 6);
}

}  // namespace pumice::cli
