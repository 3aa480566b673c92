#include <pumice/error.hpp>
#include <pumice/io/output_file.hpp>

#include "compute.hpp"

namespace pumice::cli {

void init(const Arguments& arguments) {
  if (arguments.architecture != "minkunet") {
    throw Error(ErrorKind::value,
                "unknown network '" + arguments.architecture + "'; expected minkunet");
  }
  OutputFile file(arguments.output);
  const Model model = Model::minkunet(arguments.seed);
  file.write({reinterpret_cast<const char*>(model.bytes().data()), model.bytes().size()});
  file.commit();

  Report report;
  report.add("network", arguments.architecture);
  report.add("parameters", model.parameter_count());
  report.add("output", arguments.output);
  warn_if_untrained(model, report);
  report.print(arguments.json, arguments.output);
}

}  // namespace pumice::cli
