"""Ops on points and neighbour lists, with the arguments and formulas of Open3D-ML's.

All of an op's arrays must be on one device, where its result is too.
"""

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
from pumice.ops._search import (
    NeighborIndex,
    ball_query,
    fixed_radius_search,
    knn_search,
    radius_search,
    three_nn,
)

__all__ = [
    "NeighborIndex",
    "ball_query",
    "fill_column",
    "fill_column_transpose",
    "fixed_radius_search",
    "invert_neighbors_list",
    "knn_search",
    "radius_search",
    "sparse_conv",
    "sparse_conv_backprop_features",
    "sparse_conv_backprop_filter",
    "sparse_conv_transpose",
    "sparse_conv_transpose_backprop_features",
    "sparse_conv_transpose_backprop_filter",
    "three_nn",
]

# Pickles and `help` then name these by their public paths, which will last.
for _name in __all__:
    globals()[_name].__module__ = __name__


def __dir__() -> list[str]:
    return __all__
