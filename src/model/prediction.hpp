#pragma once

// What a run makes of a network's outputs.

#include "model/model_file.hpp"

namespace pumice::detail {

/// Sets the prediction's `picked_classes`, and its `picked_confidence` if asked, from floats [rows,
/// classes], on their device.
void pick_classes(Prediction& prediction, const Tensor& scores, bool with_confidence);

}  // namespace pumice::detail
