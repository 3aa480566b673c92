"""Neighbour searches."""

from operator import index
from typing import Literal, NamedTuple

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import neighbors as _core
from pumice.ops._arguments import Array, member, optional


class _Found(NamedTuple):
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_distance: Tensor
    neighbors_kernel_index: Tensor


def fixed_radius_search(
    points: Array,
    queries: Array,
    radius: float,
    points_row_splits: Array | None = None,
    queries_row_splits: Array | None = None,
    *,
    metric: Literal["L1", "L2", "Linf"] = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
    kernel_size: int = 0,
    voxel_size: float = 1.0,
) -> _Found:
    """For each query, the points of its batch within `radius`. Both are [count, 3].

    Distances are squared for "L2". With a `kernel_size`, each edge gets the nearest tap of a cube
    of that many voxels round its query, for filters [z, y, x, in, out].
    """
    options = _core.SearchOptions(
        member(_core.Metric, "metric", metric),
        bool(ignore_query_point),
        bool(return_distances),
        optional(points_row_splits),
        optional(queries_row_splits),
        index(kernel_size),
        float(voxel_size),
    )
    return _Found(*_core.search(asarray(points), asarray(queries), float(radius), options))
