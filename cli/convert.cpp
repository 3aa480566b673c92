#include <pumice/io.hpp>

#include "compute.hpp"
#include "files.hpp"

namespace pumice::cli {

void convert(const Arguments& arguments) {
  apply_threads(arguments);
  const CloudFormat format = output_format(arguments.output);
  OutputFile file(arguments.output);
  const PointCloud cloud = read_cloud(arguments.input);
  const std::vector<std::string> losses = write_cloud(file, cloud, format);
  protect_input(arguments.input, arguments.output, losses);
  file.commit();

  Report report;
  for (const std::string& loss : losses) report.warn(loss);
  report.add("points", cloud.size());
  report.add("output", arguments.output);
  report.print(arguments.json, arguments.output);
}

}  // namespace pumice::cli
