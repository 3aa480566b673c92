#include "core/threads.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include <pumice/device.hpp>
#include <pumice/interrupt.hpp>
#include <pumice/kernel/launch_cpu.hpp>

#include "core/fail.hpp"
#include "core/mutex.hpp"
#include "core/thread_count.hpp"

namespace pumice {
namespace {

constexpr int max_threads = 4096;

std::atomic<int> chosen_threads{0};
thread_local int scoped_threads = 0;
/// A long range is cut into slices of so many grains, between which it can be interrupted.
constexpr std::int64_t grains_per_slice = 32;

/// Carries an interruption of a team's first thread, which is the caller's, to the others and out
/// of their parallel region.
class TeamInterruption {
 public:
  bool has_come() {
    if (omp_get_thread_num() == 0 && !has_come_) {
      try {
        detail::check_interrupt();
      } catch (...) {
        cause_ = std::current_exception();
        has_come_ = true;
      }
    }
    return has_come_.load(std::memory_order_relaxed);
  }
  void rethrow() const {
    if (cause_) std::rethrow_exception(cause_);
  }

 private:
  std::atomic<bool> has_come_{false};
  std::exception_ptr cause_;
};

/// An exception must not leave a parallel region that this call is nested in.
void check_serial_interrupt() {
  if (omp_get_level() == 0) detail::check_interrupt();
}

int usable_threads(std::int64_t pieces) {
  if (pieces < 2 || num_threads() == 1 || omp_in_parallel() != 0) return 1;
  return static_cast<int>(std::min<std::int64_t>(pieces, num_threads()));
}

}  // namespace

int num_threads() {
  // The OpenMP runtime is GCC's or LLVM's, whichever the process finds as libgomp. GCC's hangs in a
  // forked child's first parallel region; LLVM's would start a whole team in every child.
  if (detail::fork_depth > 0) return 1;
  const int chosen = scoped_threads > 0 ? scoped_threads : chosen_threads.load();
  return chosen > 0 ? chosen : omp_get_max_threads();
}

void set_num_threads(int count) {
  detail::check_thread_count(count);
  chosen_threads = count;
}

namespace detail {

void check_thread_count(int count) {
  if (count < 1 || count > max_threads) {
    fail(ErrorKind::value, "the thread count must be from 1 to ", max_threads, ", not ", count);
  }
}

ThreadCountScope::ThreadCountScope(int count) : outer_(std::exchange(scoped_threads, count)) {}

ThreadCountScope::~ThreadCountScope() { scoped_threads = outer_; }

void run_ranges(std::int64_t count, std::int64_t grain, RangeFunction function,
                const void* context) {
  grain = std::clamp<std::int64_t>(grain, 1, std::max<std::int64_t>(count, 1));
  const int threads = usable_threads(count / grain);
  const std::int64_t slice = count / grain > grains_per_slice ? grain * grains_per_slice : count;
  if (threads == 1) {
    for (std::int64_t begin = 0; begin < count; begin += slice) {
      check_serial_interrupt();
      function(context, begin, std::min(begin + slice, count));
    }
    return;
  }
  TeamInterruption interruption;
  // Always the whole team: GCC's runtime ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(num_threads())
  {
    const std::int64_t team = std::min(threads, omp_get_num_threads());
    const std::int64_t share = (count + team - 1) / team;
    const std::int64_t end = std::min(share * (omp_get_thread_num() + 1), count);
    for (std::int64_t begin = share * omp_get_thread_num(); begin < end; begin += slice) {
      if (interruption.has_come()) break;
      function(context, begin, std::min(begin + slice, end));
    }
  }
  interruption.rethrow();
}

void run_tasks(std::int64_t count, int slots, TaskFunction function, const void* context) {
  const int threads = usable_threads(std::min<std::int64_t>(count, slots));
  if (threads == 1) {
    for (std::int64_t task = 0; task < count; ++task) {
      if (task > 0) check_serial_interrupt();
      function(context, task, 0);
    }
    return;
  }
  std::atomic<std::int64_t> next{0};
  TeamInterruption interruption;
#pragma omp parallel num_threads(num_threads())
  if (const int slot = omp_get_thread_num(); slot < threads) {
    for (std::int64_t task = next++; task < count && !interruption.has_come(); task = next++) {
      function(context, task, slot);
    }
  }
  interruption.rethrow();
}

}  // namespace detail
}  // namespace pumice
