#pragma once

namespace pumice::detail {

/// Throws unless `set_num_threads` would take it.
void check_thread_count(int count);

/// For its lifetime, `num_threads` is `count` on this thread alone. 0 means the process's number.
class ThreadCountScope {
 public:
  explicit ThreadCountScope(int count);
  ~ThreadCountScope();
  ThreadCountScope(const ThreadCountScope&) = delete;
  ThreadCountScope& operator=(const ThreadCountScope&) = delete;

 private:
  int outer_;
};

}  // namespace pumice::detail
