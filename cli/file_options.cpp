#include "file_options.hpp"

#include <charconv>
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

/// Takes a number, or the name of an ASPRS class.
int parse_code(const std::string& option, const std::string& text) {
  if (const std::optional<int> code = detail::asprs_code(text)) return *code;
  int code = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), code);
  if (error == std::errc() && end == text.data() + text.size()) return code;
  throw Error(ErrorKind::value, option + " takes codes such as 9, or ASPRS names such as water, " +
                                    "but got '" + text + "'");
}

void add_codes(const std::string& text, NamedCodes& classes) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos) {
    throw Error(ErrorKind::value,
                "--classes takes NAME=CODES, such as vegetation=5,3,4, but got '" + text + "'");
  }
  std::vector<int>& codes = classes[text.substr(0, equals)];
  std::istringstream words(text.substr(equals + 1));
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    codes.push_back(parse_code("--classes", word));
  }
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

ClassOptions class_options(const Arguments& arguments) {
  ClassOptions options{.field = arguments.field,
                       .confidence = arguments.confidence,
                       .min_confidence = arguments.min_confidence};
  for (const std::string& text : arguments.classes) add_codes(text, options.codes);
  for (const std::string& text : arguments.keep) options.keep.push_back(parse_code("--keep", text));
  return options;
}

}  // namespace pumice::cli
