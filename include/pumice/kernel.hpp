#pragma once

// The kit for writing a kernel once and running it on every device. See docs/extending.md.

#include <pumice/half.hpp>
#include <pumice/kernel/atomic.hpp>
#include <pumice/kernel/indexer.hpp>
#include <pumice/kernel/parallel_for.hpp>
