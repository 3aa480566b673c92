"""Ops that group points by voxel.

Positions are float32 or float64 [points, dims]. A point that is not finite is left out. Voxels are
sorted by batch, and then by their axes from the last to the first.
"""

from operator import index
from typing import Literal, NamedTuple, TypeAlias

from pumice._arrays import asarray, to_numpy
from pumice._core import Tensor
from pumice._core import points as _core
from pumice.ops._arguments import Array, member

_FeaturePooling: TypeAlias = Literal["average", "nearest_neighbor", "max"]


class _Voxels(NamedTuple):
    voxel_coords: Tensor
    voxel_point_indices: Tensor
    voxel_point_row_splits: Tensor
    voxel_batch_splits: Tensor


class _Pooled(NamedTuple):
    pooled_positions: Tensor
    pooled_features: Tensor


class _Subsampled(NamedTuple):
    points: Tensor
    row_splits: Tensor
    features: Tensor | None
    classes: Tensor | None


def _numbers(array: Array) -> list[float]:
    return [float(value) for value in to_numpy(asarray(array)).flat]


def _tensor(array: Array | None) -> Tensor | None:
    return None if array is None else asarray(array)


def _cap(cap: int | None) -> int | None:
    return None if cap is None else index(cap)


def voxelize(
    points: Array,
    row_splits: Array | None,
    voxel_size: Array,
    points_range_min: Array,
    points_range_max: Array,
    max_points_per_voxel: int | None = None,
    max_voxels: int | None = None,
) -> _Voxels:
    """Lists the points of each voxel, in 1 to 8 dimensions.

    The size and the ends of the range, which are included, are each one number or one for each
    axis. Each voxel keeps its first points, and each batch its first voxels.
    """
    return _Voxels(
        *_core.voxelize(
            asarray(points),
            _tensor(row_splits),
            _numbers(voxel_size),
            _numbers(points_range_min),
            _numbers(points_range_max),
            _cap(max_points_per_voxel),
            _cap(max_voxels),
        )
    )


def voxel_pooling(
    positions: Array,
    features: Array,
    voxel_size: float,
    position_fn: Literal["average", "nearest_neighbor", "center"] = "average",
    feature_fn: _FeaturePooling = "average",
) -> _Pooled:
    """One point for each voxel. The nearest neighbour is the point nearest to its centre."""
    return _Pooled(
        *_core.voxel_pooling(
            asarray(positions),
            asarray(features),
            float(voxel_size),
            member(_core.PositionPooling, "position_fn", position_fn),
            member(_core.FeaturePooling, "feature_fn", feature_fn),
        )
    )


def voxel_pooling_grad(
    positions: Array,
    features: Array,
    voxel_size: float,
    pooled_features_gradient: Array,
    feature_fn: _FeaturePooling = "average",
) -> Tensor:
    """The gradient of the features of `voxel_pooling`."""
    return _core.voxel_pooling_grad(
        asarray(positions),
        asarray(features),
        float(voxel_size),
        asarray(pooled_features_gradient),
        member(_core.FeaturePooling, "feature_fn", feature_fn),
    )


def grid_subsample(
    points: Array,
    voxel_size: float,
    row_splits: Array | None = None,
    *,
    features: Array | None = None,
    classes: Array | None = None,
    max_points: int | None = None,
) -> _Subsampled:
    """Each voxel's mean position, mean features and commonest class (the lowest, on a tie).

    A batch with more than `max_points` voxels keeps so many, evenly spaced in their order.
    """
    return _Subsampled(
        *_core.grid_subsample(
            asarray(points),
            float(voxel_size),
            _tensor(row_splits),
            _tensor(features),
            _tensor(classes),
            _cap(max_points),
        )
    )
