#pragma once

// Ops have NumPy's names and results, and run on the current stream of their tensors' device. They
// do not wait for it unless their comment says so. A negative axis counts from the last.

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/indexing.hpp>
#include <pumice/ops/manipulation.hpp>
#include <pumice/ops/matmul.hpp>
#include <pumice/ops/nextafter.hpp>
#include <pumice/ops/operand.hpp>
#include <pumice/ops/operators.hpp>
#include <pumice/ops/printing.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/ops/sorting.hpp>
#include <pumice/views.hpp>
