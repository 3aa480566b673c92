#pragma once

#include <pumice/sparse/conv.hpp>
#include <pumice/sparse/coordinates.hpp>
#include <pumice/sparse/kernel_map.hpp>
#include <pumice/sparse/neighbor_search.hpp>
#include <pumice/sparse/neighbors.hpp>
#include <pumice/sparse/pooling.hpp>
#include <pumice/sparse/rearrange.hpp>
#include <pumice/sparse/voxelize.hpp>
