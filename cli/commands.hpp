#pragma once

// Each command takes the parsed arguments, and throws pumice::Error if it fails.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace pumice::cli {

struct Arguments {
  std::string model;
  std::string input;
  std::string output;
  std::string png;
  std::string architecture;
  /// `bench` takes a model, a cloud, both or neither.
  std::vector<std::string> files;
  std::string device;
  std::string dtype = "float32";
  std::string columns;
  std::string delimiter;
  std::string decimal;
  std::string encoding;
  std::string units;
  /// The extension of the output files in a folder run.
  std::string format;
  std::optional<std::string> max_memory;
  /// Each is NAME=CODE,CODE...
  std::vector<std::string> classes;
  /// Codes, or their ASPRS names.
  std::vector<std::string> keep;
  std::string field;
  std::string truth;
  double min_confidence = 0;
  /// 0 keeps the library's default.
  int threads = 0;
  int runs = 10;
  int warmups = 2;
  std::uint64_t seed = 0;
  bool json = false;
  bool confidence = false;
  bool live = false;
  bool margins = false;
  bool resume = false;
};

void devices(const Arguments& arguments);
void info(const Arguments& arguments);
void convert(const Arguments& arguments);
void init(const Arguments& arguments);
void run(const Arguments& arguments);
void evaluate(const Arguments& arguments);
void bench(const Arguments& arguments);

}  // namespace pumice::cli
