#pragma once

#include <pumice/sparse/conv.hpp>
#include <pumice/sparse/coordinates.hpp>
#include <pumice/sparse/kernel_map.hpp>
#include <pumice/sparse/voxelize.hpp>
