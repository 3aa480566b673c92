// The standard headers that most files need, parsed once by the build and once by clang-tidy. A
// file still includes what it uses. None of Pumice's belong here: an edit to one would rebuild
// everything.
#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <sstream>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>
