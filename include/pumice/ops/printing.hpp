#pragma once

#include <iosfwd>

#include <pumice/tensor.hpp>

namespace pumice {

/// Prints the elements in nested brackets; past 1000 of them, only the ends of each axis. Waits for
/// the stream.
PUMICE_API std::ostream& operator<<(std::ostream& out, const Tensor& a);

}  // namespace pumice
