#include "core/stream_words.hpp"

#include "core/fail.hpp"
#include "core/stream_state.hpp"

namespace pumice::detail {

FaultWords* fault_words(const Stream& stream) {
  StreamState& state = StreamState::of(stream);
  std::call_once(state.words_made, [&] {
    // Not from the pool, whose blocks keep their stream alive.
    Backend& backend = state.device.backend;
    void* words = backend.allocate(stream.device().index(), 2 * sizeof(FaultWords));
    if (words == nullptr) fail(ErrorKind::out_of_memory, stream.device(), " has no memory left");
    state.words = static_cast<FaultWords*>(words);
    backend.fill_bytes(stream, state.words, 0xff, sizeof(FaultWords));
    backend.fill_bytes(stream, state.words + 1, 0, sizeof(FaultWords));
  });
  return state.words;
}

Event check_faults_later(const Stream& stream, FaultCheck check) {
  StreamState::of(stream).pending_check = check;
  return StreamState::record_checked(stream);
}

void check_faults_now(const Stream& stream) {
  StreamState& state = StreamState::of(stream);
  if (state.pending_check.load(std::memory_order_relaxed) == nullptr) return;
  const FaultCheck check = state.pending_check.exchange(nullptr);
  if (check == nullptr) return;
  FaultWords words{};
  state.device.backend.download(stream, words.data(), state.words, sizeof(words));
  try {
    check(words);
  } catch (const Error&) {
    state.device.backend.fill_bytes(stream, state.words, 0xff, sizeof(words));
    throw;
  }
}

std::uint32_t* work_counters(const Stream& stream) {
  return reinterpret_cast<std::uint32_t*>(fault_words(stream) + 1);
}

}  // namespace pumice::detail
