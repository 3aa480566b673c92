#pragma once

#include <pumice/sparse/box_ops.hpp>
#include <pumice/sparse/continuous_conv.hpp>
#include <pumice/sparse/conv.hpp>
#include <pumice/sparse/coordinates.hpp>
#include <pumice/sparse/kernel_map.hpp>
#include <pumice/sparse/neighbor_search.hpp>
#include <pumice/sparse/neighbors.hpp>
#include <pumice/sparse/point_grids.hpp>
#include <pumice/sparse/point_sampling.hpp>
#include <pumice/sparse/pooling.hpp>
#include <pumice/sparse/rearrange.hpp>
#include <pumice/sparse/segments.hpp>
#include <pumice/sparse/voxelize.hpp>
