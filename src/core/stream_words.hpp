#pragma once

// A few words of device memory that each stream keeps for its kernels.

#include <array>
#include <cstdint>

#include <pumice/stream.hpp>

namespace pumice::detail {

/// All ones, until a kernel lowers one to report bad input.
using FaultWords = std::array<std::uint32_t, 8>;
/// Throws if the words report something.
using FaultCheck = void (*)(const FaultWords&);

FaultWords* fault_words(const Stream& stream);
/// Call after submitting the kernels that may report. The next wait for the stream, or for the
/// returned event, runs `check`.
Event check_faults_later(const Stream& stream, FaultCheck check);
/// For whatever has just waited for the stream on a caller's behalf.
void check_faults_now(const Stream& stream);

/// Eight words, which are zero between kernels.
std::uint32_t* work_counters(const Stream& stream);

}  // namespace pumice::detail
