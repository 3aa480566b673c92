#include "io/bus_error_guard.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <mutex>

namespace pumice::detail {

/// The handler can take no lock, so ranges are reused and never freed.
struct BusErrorGuard::Range {
  /// Null while the range is unused.
  std::atomic<char*> data = nullptr;
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> has_lost_pages = false;
  Range* next = nullptr;
};

namespace {

using Range = BusErrorGuard::Range;

std::atomic<Range*> ranges = nullptr;
const std::size_t page_bytes = sysconf(_SC_PAGESIZE);
struct sigaction programs_action;
int guards = 0;
std::mutex mutex;
// A forked child must not inherit the lock from another thread.
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

bool replace_with_zeros(const void* address) {
  for (Range* range = ranges; range != nullptr; range = range->next) {
    char* const data = range->data;
    const std::size_t size = range->size;
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(data);
    // Another thread may have reused the range between the two loads.
    if (data == nullptr || offset >= size || range->data != data) continue;
    range->has_lost_pages = true;
    const std::size_t kept = offset / page_bytes * page_bytes;
    return mmap(data + kept, size - kept, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) != MAP_FAILED;
  }
  return false;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const bool is_ours = info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr);
  errno = saved_errno;
  if (is_ours) return;
  const auto handler = programs_action.sa_handler;
  if (handler == SIG_IGN && info->si_code <= 0) return;
  if (handler == SIG_DFL || handler == SIG_IGN) {
    sigaction(signal, &programs_action, nullptr);
    raise(signal);
  } else if ((programs_action.sa_flags & SA_SIGINFO) != 0) {
    programs_action.sa_sigaction(signal, info, context);
  } else {
    handler(signal);
  }
}

bool is_installed() {
  struct sigaction current{};
  sigaction(SIGBUS, nullptr, &current);
  return current.sa_sigaction == on_bus_error;
}

Range* unused_range() {
  for (Range* range = ranges; range != nullptr; range = range->next) {
    if (range->data == nullptr) return range;
  }
  return ranges = new Range{.next = ranges};
}

}  // namespace

BusErrorGuard::BusErrorGuard(char* data, std::size_t size) {
  const std::scoped_lock lock(mutex);
  range_ = unused_range();
  range_->has_lost_pages = false;
  range_->size = size;
  range_->data = data;
  if (guards++ > 0 || is_installed()) return;
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigaction(SIGBUS, &action, &programs_action);
}

BusErrorGuard::~BusErrorGuard() {
  const std::scoped_lock lock(mutex);
  range_->data = nullptr;
  // An action that the program has set in the meantime stays.
  if (--guards == 0 && is_installed()) sigaction(SIGBUS, &programs_action, nullptr);
}

bool BusErrorGuard::has_lost_pages() const { return range_->has_lost_pages; }

}  // namespace pumice::detail
