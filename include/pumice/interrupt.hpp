#pragma once

// Private: lets a host program, such as Python after Ctrl-C, stop a long call.

#include <pumice/export.hpp>

namespace pumice::detail {

/// During long calls, the process's main thread runs `check` about twenty times a second, and once
/// more before it replaces a file. What `check` throws comes out of the call.
PUMICE_API void set_interrupt_check(void (*check)());

/// Long loops call this where an exception does no harm. It takes a few nanoseconds unless a check
/// is due, or is wanted `now`.
PUMICE_API void check_interrupt(bool now = false);

/// While one lives, this thread makes no checks.
class PUMICE_API Uninterrupted {
 public:
  Uninterrupted();
  ~Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
};

}  // namespace pumice::detail
