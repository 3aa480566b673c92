#pragma once

// The commands that are written in Python, since they need PyTorch.

#include <array>
#include <filesystem>

namespace pumice::cli {

struct PythonCommand {
  const char* name;
  const char* summary;
};

inline constexpr std::array<PythonCommand, 2> python_commands{{
    {"import", "Make a model from an OpenPCDet or Pointcept config and checkpoint (needs PyTorch)"},
    {"train", "Train a model on classified tiles, or tune one (needs PyTorch)"},
}};

/// The folder that holds `bin` and `lib`: a build folder, an installation or a wheel's package.
std::filesystem::path installation_folder();

/// Returns unless the command line starts with one of those commands. In a checkout's build folder
/// the process then becomes the checkout's Python, and elsewhere this throws.
void hand_over_to_python(int count, char** words);

}  // namespace pumice::cli
