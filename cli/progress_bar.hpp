#pragma once

#include <string>
#include <string_view>

namespace pumice::cli {

/// A one-line progress bar on standard error. It is drawn only if that is a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar() { clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// `done` is from 0 to 1.
  void show(std::string_view label, double done);
  /// Erases the bar, so that other output can be printed.
  void clear();

 private:
  bool is_on_terminal_;
  std::string line_;
};

}  // namespace pumice::cli
