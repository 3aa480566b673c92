#include "model/live/arena.hpp"

#include <algorithm>
#include <functional>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "core/registry.hpp"

namespace pumice::detail {
namespace {

constexpr std::int64_t alignment = 256;
constexpr std::int64_t mebibyte = 1 << 20;

}  // namespace

Arena::~Arena() { deallocate(slab_.start); }

Allocator Arena::allocator() {
  return [arena = shared_from_this()](const Stream& /*stream*/, std::size_t bytes) {
    const Extent block = arena->take(round_up(static_cast<std::int64_t>(bytes) + 1, alignment));
    return std::shared_ptr<void>(block.start, [arena, block](void*) { arena->give_back(block); });
  };
}

void Arena::settle() {
  const std::scoped_lock lock(mutex_);
  // The blocks that are still in use are packed filters. Another kernel may pack them its own way.
  const std::int64_t bytes =
      limit_ > 0 ? limit_ - stats_.in_use : stats_.peak_in_use + stats_.peak_in_use / 2 + mebibyte;
  slab_ = {allocate(bytes), bytes};
  // The system gives the host a page only when it is first written.
  const Stream& stream = current_stream(device_);
  backend_of(stream).fill_bytes(stream, slab_.start, 0, bytes);
  constexpr std::size_t usual_gaps = 1024;
  gaps_.reserve(usual_gaps);
  gaps_.push_back(slab_);
  stats_.reserved += bytes;
  stats_.peak_in_use = stats_.in_use;
}

MemoryStats Arena::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

Arena::Extent Arena::take(std::int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  Extent block{nullptr, bytes};
  if (slab_.start == nullptr) {
    if (limit_ > 0 && bytes >= limit_ - stats_.in_use) fail_full(bytes);
    block.start = allocate(bytes);
    stats_.reserved += bytes;
  } else {
    // The tightest fit keeps the large gaps whole.
    const auto gap = std::ranges::min_element(gaps_, {}, [&](const Extent& candidate) {
      return static_cast<std::uint64_t>(candidate.bytes - bytes);
    });
    if (gap == gaps_.end() || gap->bytes < bytes) fail_full(bytes);
    block.start = gap->start;
    *gap = {gap->start + bytes, gap->bytes - bytes};
    if (gap->bytes == 0) gaps_.erase(gap);
  }
  stats_.in_use += bytes;
  stats_.peak_in_use = std::max(stats_.peak_in_use, stats_.in_use);
  return block;
}

void Arena::give_back(Extent block) noexcept {
  const std::scoped_lock lock(mutex_);
  stats_.in_use -= block.bytes;
  if (std::less()(block.start, slab_.start) ||
      !std::less()(block.start, slab_.start + slab_.bytes)) {
    stats_.reserved -= block.bytes;
    return deallocate(block.start);
  }
  auto next = std::ranges::lower_bound(gaps_, block.start, {}, &Extent::start);
  if (next != gaps_.end() && next->start == block.start + block.bytes) {
    block.bytes += next->bytes;
    next = gaps_.erase(next);
  }
  if (next != gaps_.begin() && next[-1].start + next[-1].bytes == block.start) {
    next[-1].bytes += block.bytes;
  } else {
    gaps_.insert(next, block);
  }
}

std::byte* Arena::allocate(std::int64_t bytes) const {
  void* start = device_state(device_).backend.allocate(device_.index(), bytes);
  if (start == nullptr) {
    fail(ErrorKind::out_of_memory, "out of memory on ", device_, ": cannot set aside ",
         ceil_div(bytes, mebibyte), " MiB for frames");
  }
  return static_cast<std::byte*>(start);
}

void Arena::deallocate(std::byte* start) const noexcept {
  if (start != nullptr && !is_exiting()) {
    device_state(device_).backend.deallocate(device_.index(), start);
  }
}

void Arena::fail_full(std::int64_t bytes) const {
  fail(ErrorKind::out_of_memory, "the frame does not fit in the runner's ",
       ceil_div(std::max(limit_, stats_.reserved), mebibyte), " MiB on ", device_, ": it needs ",
       ceil_div(bytes, mebibyte), " MiB in one piece, with ", ceil_div(stats_.in_use, mebibyte),
       " MiB in use; raise the option 'memory'");
}

}  // namespace pumice::detail
