#include "file_options.hpp"

#include <sstream>

#include <pumice/error.hpp>

namespace pumice::cli {
namespace {

char one_character(const std::string& option, const std::string& text) {
  if (text.size() <= 1) return text.empty() ? '\0' : text[0];
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  throw Error(ErrorKind::value, option + " takes one character, not '" + text + "'");
}

}  // namespace

ReadOptions read_options(const Arguments& arguments) {
  ReadOptions options{.delimiter = one_character("--delimiter", arguments.delimiter),
                      .decimal = one_character("--decimal", arguments.decimal)};
  std::istringstream names(arguments.columns);
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    options.columns.push_back(name.empty() ? "_" : name);
  }
  return options;
}

Encoding write_encoding(const Arguments& arguments) {
  return arguments.encoding.empty() ? Encoding::binary : detail::parse_encoding(arguments.encoding);
}

}  // namespace pumice::cli
