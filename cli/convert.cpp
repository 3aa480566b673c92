#include <pumice/io.hpp>

#include "compute.hpp"
#include "file_options.hpp"
#include "files.hpp"

namespace pumice::cli {

void convert(const Arguments& arguments) {
  apply_threads(arguments);
  const CloudFormat format = output_format(arguments.output);
  const Encoding encoding = write_encoding(arguments);
  OutputFile file(arguments.output);
  const PointCloud cloud = read_cloud(arguments.input, read_options(arguments));
  const std::vector<std::string> losses = write_cloud(file, cloud, format, encoding);
  protect_input(arguments.input, arguments.output, losses);
  file.commit();

  Report report;
  report.warn(cloud.metadata().warnings);
  report.warn(losses);
  report.add("points", cloud.size());
  report.add("output", arguments.output);
  report.print(arguments.json, arguments.output);
}

}  // namespace pumice::cli
