#pragma once

#include <cstddef>

namespace pumice::detail {

/// Touching a mapped page that its file no longer has raises SIGBUS. While a guard lives, such a
/// page and all after it read as zeros instead, and the guard notes that.
///
/// The signal's handler is installed only while some guard lives. It passes every other SIGBUS on
/// to the program's own action, which the last guard puts back.
class BusErrorGuard {
 public:
  struct Range;

  /// `data` is the start of a read-only mapping, which must outlive the guard.
  BusErrorGuard(char* data, std::size_t size);
  ~BusErrorGuard();
  BusErrorGuard(const BusErrorGuard&) = delete;
  BusErrorGuard& operator=(const BusErrorGuard&) = delete;

  bool has_lost_pages() const;

 private:
  Range* range_;
};

}  // namespace pumice::detail
