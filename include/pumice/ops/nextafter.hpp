#pragma once

#include <pumice/ops/operand.hpp>

namespace pumice {

/// The next float after `a` towards `b`, in the dtype that `copysign(a, b)` has.
PUMICE_API Tensor nextafter(const Operand& a, const Operand& b);

}  // namespace pumice
