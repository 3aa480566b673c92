"""Ops on points and neighbour lists, with the arguments and formulas of Open3D-ML's.

All of an op's arrays must be on one device, where its result is too.
"""

from pumice.ops._boxes import iou_3d, iou_bev, nms, roi_pool
from pumice.ops._continuous import (
    continuous_conv,
    continuous_conv_backprop_features,
    continuous_conv_backprop_filter,
    continuous_conv_transpose,
    continuous_conv_transpose_backprop_features,
    continuous_conv_transpose_backprop_filter,
)
from pumice.ops._lists import (
    fill_column,
    fill_column_transpose,
    invert_neighbors_list,
    sparse_conv,
    sparse_conv_backprop_features,
    sparse_conv_backprop_filter,
    sparse_conv_transpose,
    sparse_conv_transpose_backprop_features,
    sparse_conv_transpose_backprop_filter,
)
from pumice.ops._points import grid_subsample, voxel_pooling, voxel_pooling_grad, voxelize
from pumice.ops._sampling import (
    furthest_point_sampling,
    three_interpolate,
    three_interpolate_grad,
    trilinear_devoxelize,
    trilinear_devoxelize_grad,
)
from pumice.ops._search import (
    NeighborIndex,
    ball_query,
    fixed_radius_search,
    knn_search,
    radius_search,
    three_nn,
)
from pumice.ops._segments import (
    ragged_to_dense,
    scatter_add,
    scatter_max,
    scatter_mean,
    segment_ids,
    segment_max,
    segment_max_grad,
    segment_mean,
    segment_sum,
)

__all__ = [
    "NeighborIndex",
    "ball_query",
    "continuous_conv",
    "continuous_conv_backprop_features",
    "continuous_conv_backprop_filter",
    "continuous_conv_transpose",
    "continuous_conv_transpose_backprop_features",
    "continuous_conv_transpose_backprop_filter",
    "fill_column",
    "fill_column_transpose",
    "fixed_radius_search",
    "furthest_point_sampling",
    "grid_subsample",
    "invert_neighbors_list",
    "iou_3d",
    "iou_bev",
    "knn_search",
    "nms",
    "radius_search",
    "ragged_to_dense",
    "roi_pool",
    "scatter_add",
    "scatter_max",
    "scatter_mean",
    "segment_ids",
    "segment_max",
    "segment_max_grad",
    "segment_mean",
    "segment_sum",
    "sparse_conv",
    "sparse_conv_backprop_features",
    "sparse_conv_backprop_filter",
    "sparse_conv_transpose",
    "sparse_conv_transpose_backprop_features",
    "sparse_conv_transpose_backprop_filter",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
    "trilinear_devoxelize",
    "trilinear_devoxelize_grad",
    "voxel_pooling",
    "voxel_pooling_grad",
    "voxelize",
]

# Pickles and `help` then name these by their public paths, which will last.
for _name in __all__:
    globals()[_name].__module__ = __name__


def __dir__() -> list[str]:
    return __all__
