#pragma once

#include <cstdint>

#include <pumice/model.hpp>

namespace pumice::cli {

/// Returns the bytes left for tiles: `limit` minus what the process holds after a warm-up run.
std::int64_t memory_left(std::int64_t limit, const Runner& runner);

}  // namespace pumice::cli
