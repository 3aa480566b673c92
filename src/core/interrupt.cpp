#include <pumice/interrupt.hpp>

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>

namespace pumice::detail {
namespace {

constexpr std::int64_t milliseconds_between_checks = 50;

std::atomic<void (*)()> host_check{nullptr};
thread_local std::int64_t next_check = 0;
thread_local int suspensions = 0;

}  // namespace

void set_interrupt_check(void (*check)()) { host_check = check; }

void check_interrupt(bool now) {
  const auto check = host_check.load(std::memory_order_relaxed);
  if (check == nullptr) return;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const std::int64_t milliseconds = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if ((!now && milliseconds < next_check) || suspensions > 0) return;
  next_check = milliseconds + milliseconds_between_checks;
  if (gettid() == getpid()) check();
}

Uninterrupted::Uninterrupted() { ++suspensions; }

Uninterrupted::~Uninterrupted() { --suspensions; }

}  // namespace pumice::detail
