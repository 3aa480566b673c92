#pragma once

// Shares passes over a cloud's rows among threads, with results that ignore the thread count.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <vector>

#include <pumice/device.hpp>
#include <pumice/kernel/launch_cpu.hpp>

#include "core/integer_math.hpp"
#include "core/threads.hpp"

namespace pumice::detail {

/// The rows of a simple pass that are worth a thread.
inline constexpr std::int64_t block_rows = 1 << 15;

/// Gives `body(begin, end)` for each block of rows, in order. The body must not throw.
template <class Body>
auto map_blocks(std::int64_t rows, const Body& body) {
  using Result = decltype(body(rows, rows));
  static_assert(!std::is_same_v<Result, bool>, "threads cannot share a vector<bool>");
  std::vector<Result> results(ceil_div(rows, block_rows));
  for_each_range(std::ssize(results), 1, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t block = first; block < end; ++block) {
      results[block] = body(block * block_rows, std::min((block + 1) * block_rows, rows));
    }
  });
  return results;
}

/// Whether `holds(row)` is true for every row. If it is, each row was visited once.
template <class Holds>
bool all_rows(std::int64_t rows, const Holds& holds) {
  std::atomic<bool> all = true;
  for_each_range(rows, block_rows, [&](std::int64_t begin, std::int64_t end) {
    // The loop's stores cannot alias a local copy, so its captures stay in registers.
    const Holds local = holds;
    for (std::int64_t first = begin; first < end && all; first += block_rows) {
      unsigned char failures = 0;
      const std::int64_t last = std::min(first + block_rows, end);
      for (std::int64_t row = first; row < last; ++row) failures |= local(row) ? 0 : 1;
      if (failures != 0) all = false;
    }
  });
  return all;
}

/// Calls `body(task)` for each task, on at most `threads` threads. If any throw, later tasks are
/// not started, and the earliest task's exception comes out, as it would on one thread.
template <class Body>
void run_fallible_tasks(std::int64_t tasks, int threads, const Body& body) {
  std::vector<std::exception_ptr> failures(tasks);
  std::atomic<std::int64_t> failed_task = tasks;
  for_each_task(tasks, threads, [&](std::int64_t task, int /*slot*/) {
    if (task > failed_task) return;
    try {
      body(task);
    } catch (...) {
      failures[task] = std::current_exception();
      failed_task = task;
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace pumice::detail
