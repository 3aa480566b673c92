#include "setup.hpp"

#include <pumice/error.hpp>

#include "file_options.hpp"
#include "memory_limit.hpp"

namespace pumice::cli {
namespace {

std::optional<std::int64_t> limit_of(const Arguments& arguments) {
  if (!arguments.max_memory) return std::nullopt;
  return detail::parse_memory_size(*arguments.max_memory);
}

}  // namespace

Setup::Setup(const Arguments& arguments, Report& report)
    : compute(choose_compute(arguments, report)),
      options{read_options(arguments),
              write_encoding(arguments),
              limit_of(arguments),
              arguments.png,
              [this](auto stage, double done) { bar.show(stage, done); },
              arguments.units,
              class_options(arguments)},
      runner(Model::load(arguments.model), compute.device, compute.precision) {
  if (options.max_memory) options.max_memory = memory_left(*options.max_memory, runner);
}

void Setup::show_file(const std::filesystem::path& input, const std::string& outcome,
                      std::int64_t finished, std::int64_t files) {
  if (!outcome.empty()) {
    print_progress("[" + std::to_string(finished) + "/" + std::to_string(files) + "] " +
                   input.string() + ": " + outcome);
  }
  bar.show("files", static_cast<double>(finished) / static_cast<double>(files));
}

void check_no_failures(const std::vector<std::string>& failures, const std::string& advice) {
  if (failures.empty()) return;
  throw Error(ErrorKind::file, std::to_string(failures.size()) + " file(s) failed, first '" +
                                   failures[0] + "'" + advice);
}

}  // namespace pumice::cli
