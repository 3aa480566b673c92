#pragma once

#include <cstdint>

#include <pumice/kernel/launch_cpu.hpp>

namespace pumice::detail {

/// Calls `function(context, task, task + 1)` for each task, handing them to threads as these fall
/// idle. For tasks of uneven cost. The function must not throw.
void run_tasks(std::int64_t count, RangeFunction function, const void* context);

template <class Body>
void for_each_task(std::int64_t count, const Body& body) {
  run_tasks(
      count,
      [](const void* context, std::int64_t task, std::int64_t) {
        (*static_cast<const Body*>(context))(task);
      },
      &body);
}

/// Inside a task: a number below `num_threads()` that no concurrent task of that call has.
int thread_slot();

/// Whether this process is a fork of one that had loaded the library.
bool is_forked_child();

}  // namespace pumice::detail
