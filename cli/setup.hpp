#pragma once

#include <pumice/survey.hpp>

#include "compute.hpp"
#include "progress_bar.hpp"

namespace pumice::cli {

/// The device, options and loaded model of a command that works on files.
struct Setup {
  Setup(const Arguments& arguments, Report& report);

  /// Prints the line for a finished file of a folder, and moves the bar. Without an outcome, there
  /// is no line.
  void show_file(const std::filesystem::path& input, const std::string& outcome,
                 std::int64_t finished, std::int64_t files);

  ProgressBar bar;
  Compute compute;
  FileOptions options;
  Runner runner;
};

/// Throws unless `failures`, the sorted paths of a folder's files that failed, is empty.
void check_no_failures(const std::vector<std::string>& failures, const std::string& advice = {});

}  // namespace pumice::cli
