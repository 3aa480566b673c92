#include "python_commands.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include <pumice/error.hpp>

namespace pumice::cli {

namespace fs = std::filesystem;

fs::path installation_folder() {
  return fs::canonical("/proc/self/exe").parent_path().parent_path();
}

void hand_over_to_python(int count, char** words) {
  const std::string name = count > 1 ? words[1] : "";
  if (std::ranges::count(python_commands, name, &PythonCommand::name) == 0) return;
  const fs::path folder = installation_folder();
  if (std::error_code ignored; fs::is_directory(folder / "python/pumice", ignored)) {
    std::string search_path = folder / "python";
    const char* given = std::getenv("PYTHONPATH");
    if (given != nullptr && *given != '\0') search_path.append(":").append(given);
    setenv("PYTHONPATH", search_path.c_str(), 1);
    const fs::path python = folder.parent_path() / ".env/bin/python";
    // -P keeps the working folder's files from being imported.
    std::vector<const char*> line{python.c_str(), "-P", "-m", "pumice"};
    line.insert(line.end(), words + 1, words + count + 1);
    execv(python.c_str(), const_cast<char**>(line.data()));
  }
  throw Error(ErrorKind::value,
              "'" + name + "' needs Pumice's Python package and PyTorch; install them with " +
                  "'pip install \".[torch]\"' in Pumice's source folder, and type 'python -m " +
                  "pumice " + name + " ...' (in a checkout, '.env/bin/python -m pumice " + name +
                  " ...')");
}

}  // namespace pumice::cli
