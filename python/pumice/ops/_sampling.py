"""The sampling and interpolation of PointNet++ and PVCNN, in their layouts."""

from operator import index
from typing import NamedTuple

from pumice._arrays import asarray, to_numpy
from pumice._core import Tensor
from pumice._core import points as _core
from pumice.ops._arguments import Array


class _Devoxelized(NamedTuple):
    values: Tensor
    indices: Tensor
    weights: Tensor


def furthest_point_sampling(
    points: Array, sample_size: Array, row_splits: Array | None = None
) -> Tensor:
    """The int32 indices of each cloud's first point, and then of the furthest from those so far.

    Points [batches, points, 3] give [batches, sample_size]. With `row_splits` they are [points, 3],
    each cloud may have its own size, and the result has each cloud's rows of `points` in turn.
    """
    sizes = [index(size) for size in to_numpy(asarray(sample_size)).flat]
    if row_splits is not None:
        return _core.sample_ragged(asarray(points), asarray(row_splits), sizes)
    if len(sizes) != 1:
        raise ValueError(
            f"furthest_point_sampling: got {len(sizes)} sample sizes; expected 1 without row_splits"
        )
    return _core.sample_batches(asarray(points), sizes[0])


def three_interpolate(points: Array, idx: Array, weights: Array) -> Tensor:
    """[batches, channels, n]: weighted sums of `points` [batches, channels, m].

    `idx` and `weights` are [batches, n, 3].
    """
    return _core.three_interpolate(asarray(points), asarray(idx), asarray(weights))


def three_interpolate_grad(gradient: Array, idx: Array, weights: Array, count: int) -> Tensor:
    """[batches, channels, count]: the gradient of the points of `three_interpolate`."""
    return _core.three_interpolate_grad(
        asarray(gradient), asarray(idx), asarray(weights), index(count)
    )


def trilinear_devoxelize(coords: Array, features: Array) -> _Devoxelized:
    """Interpolates a grid [batches, channels, r, r, r] at `coords` [batches, 3, n].

    Coordinates count cells, and are clamped to the grid. The values are [batches, channels, n].
    The cells and their weights, which the gradient needs, are [batches, 8, n].
    """
    return _Devoxelized(*_core.trilinear_devoxelize(asarray(coords), asarray(features)))


def trilinear_devoxelize_grad(
    gradient: Array, indices: Array, weights: Array, resolution: int
) -> Tensor:
    """The gradient of the grid of `trilinear_devoxelize`."""
    return _core.trilinear_devoxelize_grad(
        asarray(gradient), asarray(indices), asarray(weights), index(resolution)
    )
