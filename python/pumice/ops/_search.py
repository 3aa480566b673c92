"""Neighbour searches.

Points and queries are [count, dimensions], both float32 or both float64. Row splits divide them
into batches, and a query finds only points of its own. Distances are squared for "L2".
"""

from operator import index
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import search as _core
from pumice.ops._arguments import Array, member, optional

Metric: TypeAlias = Literal["L1", "L2", "Linf"]


class _Found(NamedTuple):
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_distance: Tensor
    neighbors_kernel_index: Tensor


class _List(NamedTuple):
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_distance: Tensor


class _Nearest(NamedTuple):
    indices: Tensor
    distances: Tensor
    counts: Tensor


class NeighborIndex:
    """A tree over a copy of `points`, for any number of searches."""

    def __init__(self, points: Array, row_splits: Array | None = None) -> None:
        self._index = _core.Index(asarray(points), optional(row_splits))

    def knn(
        self,
        queries: Array,
        k: int,
        row_splits: Array | None = None,
        *,
        radius: float | None = None,
        metric: Metric = "L2",
        ignore_query_point: bool = False,
    ) -> _Nearest:
        """The `k` nearest points of each query, and with a `radius` only those within it.

        Indices and distances are [queries, k], nearest first, padded with -1 and infinity.
        """
        options = _query_options(metric, ignore_query_point, row_splits)
        limit = None if radius is None else float(radius)
        return _Nearest(*self._index.knn(asarray(queries), index(k), options, limit))

    def within(
        self,
        queries: Array,
        radius: float | Array,
        row_splits: Array | None = None,
        *,
        metric: Metric = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        sort: bool = False,
    ) -> _List:
        """The points within one radius, or one for each query. `sort` puts the nearest first."""
        options = _query_options(metric, ignore_query_point, row_splits)
        results = _core.RadiusResults(bool(return_distances), False, bool(sort))
        positions = asarray(queries)
        if np.ndim(radius) == 0:
            found = self._index.within_radius(positions, float(asarray(radius)), options, results)
        else:
            found = self._index.within_radii(positions, _radii(radius, positions), options, results)
        return _List(*found[:3])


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
    """For each query, the points of its batch within `radius`. Distances are squared for "L2".

    With a `kernel_size`, each edge gets the nearest tap of a cube of that many voxels round its
    query, for filters [z, y, x, in, out].
    """
    splits = points_row_splits, queries_row_splits
    taps = index(kernel_size), float(voxel_size)
    options = _options(metric, ignore_query_point, return_distances, splits, taps)
    clouds = asarray(points), asarray(queries)
    return _Found(*_core.fixed_radius_search(*clouds, float(radius), options))


def radius_search(
    points: Array,
    queries: Array,
    radii: Array,
    points_row_splits: Array | None = None,
    queries_row_splits: Array | None = None,
    *,
    metric: Metric = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
    normalize_distances: bool = False,
) -> _List:
    """As `fixed_radius_search`, with a radius for each query.

    `normalize_distances` divides each distance by that of a point at its query's radius.
    """
    splits = points_row_splits, queries_row_splits
    options = _options(metric, ignore_query_point, return_distances, splits)
    clouds = asarray(points), asarray(queries)
    reach = _radii(radii, clouds[1])
    return _List(*_core.radius_search(*clouds, reach, options, bool(normalize_distances))[:3])


def knn_search(
    points: Array,
    queries: Array,
    k: int,
    points_row_splits: Array | None = None,
    queries_row_splits: Array | None = None,
    *,
    metric: Metric = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> _List:
    """For each query, the `k` nearest points of its batch, nearest first, as a neighbour list."""
    splits = points_row_splits, queries_row_splits
    options = _options(metric, ignore_query_point, return_distances, splits)
    return _List(*_core.knn_search(asarray(points), asarray(queries), index(k), options)[:3])


def ball_query(xyz: Array, center: Array, radius: float, nsample: int) -> Tensor:
    """For each of `center` [B, M, 3], the first points of `xyz` [B, N, 3] nearer than `radius`.

    The result is int32 [B, M, nsample]. The first index pads a short row; an empty one is all 0.
    """
    return _core.ball_query(asarray(xyz), asarray(center), float(radius), index(nsample))


def three_nn(query_pts: Array, data_pts: Array) -> tuple[Tensor, Tensor]:
    """For `query_pts` [B, N, 3], the squared distances and indices of the nearest three."""
    return _core.three_nn(asarray(query_pts), asarray(data_pts))


def _radii(radii: Array, queries: Tensor) -> Tensor:
    device = queries.device if isinstance(radii, list | tuple) else None
    return asarray(radii, dtype=queries.dtype, device=device)


def _query_options(metric: Metric, ignores: bool, splits: Array | None) -> _core.QueryOptions:
    return _core.QueryOptions(
        member(_core.Metric, "metric", metric), bool(ignores), optional(splits)
    )


def _options(
    metric: Metric,
    ignores: bool,
    distances: bool,
    splits: tuple[Array | None, Array | None],
    taps: tuple[int, float] = (0, 1.0),
) -> _core.SearchOptions:
    kind = member(_core.Metric, "metric", metric)
    batches = optional(splits[0]), optional(splits[1])
    return _core.SearchOptions(kind, bool(ignores), bool(distances), *batches, *taps)
