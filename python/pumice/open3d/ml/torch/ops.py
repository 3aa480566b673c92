"""`open3d.ml.torch.ops`. The functions of `pumice.ops` have the formulas.

As in Open3D, an empty tensor stands for an absent one, and row splits, extents and offsets may be
on another device than the points.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from pumice._engine.dispatch import uncompiled
from pumice.open3d._imports import fallback
from pumice.ops import _boxes, _points, _sampling, _search
from pumice.torch import ops
from pumice.torch._calls import call
from pumice.torch._point_ops import Pooled
from pumice.torch.ops import Neighbors, three_interpolate

__all__ = [
    "ball_query",
    "build_spatial_hash_table",
    "continuous_conv",
    "continuous_conv_transpose",
    "fixed_radius_search",
    "furthest_point_sampling",
    "invert_neighbors_list",
    "knn_search",
    "nms",
    "radius_search",
    "ragged_to_dense",
    "reduce_subarrays_sum",
    "roi_pool",
    "sparse_conv",
    "sparse_conv_transpose",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
    "trilinear_devoxelize_backward",
    "trilinear_devoxelize_forward",
    "voxel_pooling",
    "voxelize",
]

__getattr__ = fallback("open3d.ml.torch.ops")

# Open3D's defaults are the numbers that PyTorch's C++ has for these dtypes.
_INDEX_DTYPES: dict[object, torch.dtype] = {
    3: torch.int32,
    4: torch.int64,
    torch.int32: torch.int32,
    torch.int64: torch.int64,
}
_UNLIMITED = 2**63 - 1
F = TypeVar("F", bound=Callable[..., Any])


class HashTable(NamedTuple):
    hash_table_index: Tensor
    hash_table_cell_splits: Tensor
    hash_table_splits: Tensor


class Voxels(NamedTuple):
    voxel_coords: Tensor
    voxel_point_indices: Tensor
    voxel_point_row_splits: Tensor
    voxel_batch_splits: Tensor


class ThreeNearest(NamedTuple):
    dist: Tensor
    idx: Tensor


class PooledRegions(NamedTuple):
    features: Tensor
    flags: Tensor


def _from_any_device(op: F) -> F:
    """Moves the small arguments of an op to the device of its first array."""
    signature = inspect.signature(op)
    names = list(signature.parameters)
    small = {"default_value", "extents", "offset", *(x for x in names if x.endswith("row_splits"))}

    @functools.wraps(op)
    def moving(*arguments: Any, **options: Any) -> Any:
        given = signature.bind(*arguments, **options).arguments
        tensors = {name: x for name, x in given.items() if isinstance(x, Tensor)}
        # A count, which may be a tensor too, says nothing about the device.
        first = next((x for x in tensors.values() if x.ndim > 0), None)
        for name, tensor in tensors.items():
            if first is not None and (name in small or tensor.numel() == 0):
                given[name] = tensor.to(first.device)
        return op(**given)

    moving.__module__ = __name__
    return uncompiled(cast(F, moving))


continuous_conv = _from_any_device(ops.continuous_conv)
continuous_conv_transpose = _from_any_device(ops.continuous_conv_transpose)
invert_neighbors_list = _from_any_device(ops.invert_neighbors_list)
ragged_to_dense = _from_any_device(ops.ragged_to_dense)
sparse_conv = _from_any_device(ops.sparse_conv)
sparse_conv_transpose = _from_any_device(ops.sparse_conv_transpose)


def build_spatial_hash_table(
    points: Tensor,
    radius: float,
    points_row_splits: Tensor,
    hash_table_size_factor: float,
    max_hash_table_size: int = 2**25,
) -> HashTable:
    """A valid table with one cell for each batch. It serves callers that pass one on, since
    `fixed_radius_search` builds an index of its own."""
    return HashTable(
        torch.arange(len(points), dtype=torch.int32, device=points.device),
        points_row_splits.to(points.device, torch.int32),
        torch.arange(len(points_row_splits), dtype=torch.int32),
    )


@_from_any_device
def fixed_radius_search(
    points: Tensor,
    queries: Tensor,
    radius: float,
    points_row_splits: Tensor | None,
    queries_row_splits: Tensor | None,
    hash_table_splits: Tensor | None,
    hash_table_index: Tensor | None,
    hash_table_cell_splits: Tensor | None,
    index_dtype: torch.dtype | int = 3,
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> Neighbors:
    """Each query's points within `radius`. The table is not read."""
    dtype = _index_dtype(index_dtype)
    index, splits, distances, _ = ops.fixed_radius_search(
        points,
        queries,
        float(radius),
        points_row_splits,
        queries_row_splits,
        metric=metric,
        ignore_query_point=ignore_query_point,
        return_distances=return_distances,
    )
    return Neighbors(index.to(dtype), splits, distances)


@_from_any_device
def radius_search(
    points: Tensor,
    queries: Tensor,
    radii: Tensor,
    points_row_splits: Tensor | None,
    queries_row_splits: Tensor | None,
    index_dtype: torch.dtype | int = 3,
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
    normalize_distances: bool = False,
) -> Neighbors:
    """Each query's points that are nearer than its own radius."""
    dtype = _index_dtype(index_dtype)
    radii = radii.detach().to(torch.promote_types(points.dtype, torch.float32))
    # Pumice's search includes the radius itself, and this op of Open3D's does not.
    just_under = radii.nextafter(torch.full_like(radii, -math.inf))
    index, splits, distances = ops.radius_search(
        points,
        queries,
        just_under,
        points_row_splits,
        queries_row_splits,
        metric=metric,
        ignore_query_point=ignore_query_point,
        return_distances=return_distances,
    )
    if return_distances and normalize_distances:
        units = radii.square() if metric == "L2" else radii
        distances /= units.repeat_interleave(splits.diff(), output_size=len(distances))
    return Neighbors(index.to(dtype), splits, distances)


@_from_any_device
def knn_search(
    points: Tensor,
    queries: Tensor,
    k: int,
    points_row_splits: Tensor | None,
    queries_row_splits: Tensor | None,
    index_dtype: torch.dtype | int = 3,
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> Neighbors:
    """Each query's `k` nearest points. `ignore_query_point` then drops those at its position, and
    so leaves fewer."""
    dtype = _index_dtype(index_dtype)
    index, splits, distances = ops.knn_search(
        points,
        queries,
        k,
        points_row_splits,
        queries_row_splits,
        metric=metric,
        return_distances=return_distances or ignore_query_point,
    )
    if ignore_query_point:
        is_kept = distances > 0
        splits = torch.nn.functional.pad(is_kept.cumsum(0), (1, 0))[splits]
        index = index[is_kept]
        distances = distances[is_kept] if return_distances else distances.new_empty(0)
    return Neighbors(index.to(dtype), splits, distances)


@uncompiled
def ball_query(xyz: Tensor, center: Tensor, radius: float, nsample: int) -> Tensor:
    """[batches, centres, nsample]: the first points within `radius`, padded with the very first."""
    return call(_search.ball_query, xyz, center, float(radius), operator.index(nsample))[0]


@uncompiled
def three_nn(query_pts: Tensor, data_pts: Tensor) -> ThreeNearest:
    """The squared distances and the indices of each query's three nearest points."""
    return ThreeNearest(*call(_search.three_nn, query_pts, data_pts))


@uncompiled
def three_interpolate_grad(points: Tensor, idx: Tensor, weights: Tensor, N: int) -> Tensor:
    """The gradient of `three_interpolate` for its `N` points, given that of its result."""
    return call(_sampling.three_interpolate_grad, points, idx, weights, operator.index(N))[0]


@uncompiled
def furthest_point_sampling(points: Tensor, sample_size: int) -> Tensor:
    """[batches, sample_size]: the first point, and then always the furthest from those chosen."""
    return call(_sampling.furthest_point_sampling, points, operator.index(sample_size))[0]


def trilinear_devoxelize_forward(
    r: int, is_training: bool, coords: Tensor, features: Tensor
) -> list[Tensor]:
    """The grid's features at the coordinates, and for training each one's corners and weights."""
    if features.shape[2:] != (r, r, r):
        raise ValueError(
            f"trilinear_devoxelize_forward: got features of shape {list(features.shape)}; "
            f"expected [batches, channels, {r}, {r}, {r}]"
        )
    values, *corners = ops.trilinear_devoxelize(coords, features)
    return [values, *(part if is_training else part.new_zeros(1) for part in corners)]


@uncompiled
def trilinear_devoxelize_backward(
    grad_y: Tensor, indices: Tensor, weights: Tensor, r: int
) -> Tensor:
    """The gradient of the grid, as [batches, channels, r ** 3]."""
    op = _sampling.trilinear_devoxelize_grad
    return call(op, grad_y, indices, weights, operator.index(r))[0].flatten(2)


@_from_any_device
def reduce_subarrays_sum(values: Tensor, row_splits: Tensor) -> Tensor:
    """The sum of each segment. Without values it is empty, whatever the splits."""
    return values.clone() if len(values) == 0 else ops.segment_sum(values, row_splits)


@_from_any_device
def voxelize(
    points: Tensor,
    row_splits: Tensor,
    voxel_size: Tensor,
    points_range_min: Tensor,
    points_range_max: Tensor,
    max_points_per_voxel: int = _UNLIMITED,
    max_voxels: int = _UNLIMITED,
) -> Voxels:
    """The voxels that hold points, and the list of each one's points."""
    grid = voxel_size, points_range_min, points_range_max
    limits = operator.index(max_points_per_voxel), operator.index(max_voxels)
    return Voxels(*call(_points.voxelize, points, row_splits, *grid, *limits))


def voxel_pooling(
    positions: Tensor,
    features: Tensor,
    voxel_size: float,
    position_fn: str = "average",
    feature_fn: str = "average",
    debug: bool = False,
) -> Pooled:
    """A position and features for each voxel that holds points. `debug` changes nothing."""
    return ops.voxel_pooling(positions, features, voxel_size, position_fn, feature_fn)


@uncompiled
def nms(boxes: Tensor, scores: Tensor, nms_overlap_thresh: float) -> Tensor:
    """The boxes that greedy suppression keeps, best first. Each is x0, y0, x1, y1 and an angle."""
    return call(_boxes.nms, boxes, scores, float(nms_overlap_thresh))[0]


@uncompiled
def roi_pool(
    xyz: Tensor, boxes3d: Tensor, pts_feature: Tensor, sampled_pts_num: int
) -> PooledRegions:
    """The positions and features of the first points in each box, and a flag if it has none."""
    count = operator.index(sampled_pts_num)
    return PooledRegions(*call(_boxes.roi_pool, xyz, boxes3d, pts_feature, count))


def _index_dtype(given: torch.dtype | int) -> torch.dtype:
    if given not in _INDEX_DTYPES:
        raise ValueError(f"index_dtype is {given}; expected torch.int32 or torch.int64")
    return _INDEX_DTYPES[given]
