#pragma once

#include <stdexcept>
#include <string>

#include <pumice/export.hpp>

namespace pumice {

enum class ErrorKind {
  value,          ///< A wrong shape, option or content.
  type,           ///< A dtype that the op does not take.
  index,          ///< An index or an axis out of range.
  file,           ///< A file that cannot be read, understood or written.
  device,         ///< A device that is missing, lacks a feature or has failed.
  out_of_memory,  ///< The device stays usable.
};

/// The only exception type that Pumice throws. Its message is one line.
class PUMICE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace pumice
