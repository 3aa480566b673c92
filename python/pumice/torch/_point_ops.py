"""Ops that pool or interpolate points' features. Only the features get gradients."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from pumice._engine.dispatch import uncompiled
from pumice.ops import _points, _sampling, _segments
from pumice.torch._calls import call, with_gradients

Splits: TypeAlias = Tensor | Sequence[int]


class Maxima(NamedTuple):
    values: Tensor
    indices: Tensor


class Pooled(NamedTuple):
    pooled_positions: Tensor
    pooled_features: Tensor


class Devoxelized(NamedTuple):
    values: Tensor
    indices: Tensor
    weights: Tensor


@uncompiled
def segment_sum(values: Tensor, row_splits: Splits) -> Tensor:
    """As `pumice.ops.segment_sum`."""
    (sums,) = call(_segments.segment_sum, values, row_splits)
    return with_gradients(sums, [(values, _spread)], row_splits, len(values))


@uncompiled
def segment_mean(values: Tensor, row_splits: Splits) -> Tensor:
    """As `pumice.ops.segment_mean`."""

    def rule(gradient: Tensor, row_splits: Splits, count: int) -> Tensor:
        splits = _beside(gradient, row_splits)
        return _spread(_divided(gradient, splits.diff()), splits, count)

    (means,) = call(_segments.segment_mean, values, row_splits)
    return with_gradients(means, [(values, rule)], row_splits, len(values))


@uncompiled
def segment_max(values: Tensor, row_splits: Splits) -> Maxima:
    """As `pumice.ops.segment_max`. Of equal maxima, the first gets the gradient."""
    return _maxima(values, *call(_segments.segment_max, values, row_splits))


@uncompiled
def scatter_add(values: Tensor, index: Tensor, count: int) -> Tensor:
    """As `pumice.ops.scatter_add`."""
    (sums,) = call(_segments.scatter_add, values, index, count)
    return with_gradients(sums, [(values, _gathered)], index)


@uncompiled
def scatter_mean(values: Tensor, index: Tensor, count: int) -> Tensor:
    """As `pumice.ops.scatter_mean`."""

    def rule(gradient: Tensor, index: Tensor) -> Tensor:
        counts = scatter_add(torch.ones_like(index, dtype=torch.int32), index, count)
        return _gathered(_divided(gradient, counts), index)

    (means,) = call(_segments.scatter_mean, values, index, count)
    return with_gradients(means, [(values, rule)], index)


@uncompiled
def scatter_max(values: Tensor, index: Tensor, count: int) -> Maxima:
    """As `pumice.ops.scatter_max`. Of equal maxima, the first gets the gradient."""
    return _maxima(values, *call(_segments.scatter_max, values, index, count))


@uncompiled
def ragged_to_dense(
    values: Tensor, row_splits: Splits, out_col_size: int, default_value: Tensor | float = 0
) -> Tensor:
    """As `pumice.ops.ragged_to_dense`."""

    def rule(gradient: Tensor, row_splits: Splits, count: int) -> Tensor:
        splits = _beside(gradient, row_splits)
        (rows,) = call(_segments.segment_ids, splits, count)
        columns = torch.arange(count, device=rows.device) - splits[rows]
        width = gradient.shape[1]
        cells = torch.where(columns < width, rows * width + columns, -1)
        return _gathered(gradient.flatten(0, 1), cells)

    (dense,) = call(_segments.ragged_to_dense, values, row_splits, out_col_size, default_value)
    return with_gradients(dense, [(values, rule)], row_splits, len(values))


@uncompiled
def voxel_pooling(
    positions: Tensor,
    features: Tensor,
    voxel_size: float,
    position_fn: str = "average",
    feature_fn: str = "average",
) -> Pooled:
    """As `pumice.ops.voxel_pooling`."""

    def rule(gradient: Tensor, *given: Any) -> Tensor:
        return call(_points.voxel_pooling_grad, *given, gradient, feature_fn)[0]

    given = positions, features, float(voxel_size)
    centres, pooled = call(_points.voxel_pooling, *given, position_fn, feature_fn)
    return Pooled(centres, with_gradients(pooled, [(features, rule)], *given))


@uncompiled
def three_interpolate(points: Tensor, idx: Tensor, weights: Tensor) -> Tensor:
    """As `pumice.ops.three_interpolate`."""

    def rule(gradient: Tensor, *saved: Any) -> Tensor:
        return call(_sampling.three_interpolate_grad, gradient, *saved)[0]

    (values,) = call(_sampling.three_interpolate, points, idx, weights)
    return with_gradients(values, [(points, rule)], idx, weights, points.shape[2])


@uncompiled
def trilinear_devoxelize(coords: Tensor, features: Tensor) -> Devoxelized:
    """As `pumice.ops.trilinear_devoxelize`."""

    def rule(gradient: Tensor, *saved: Any) -> Tensor:
        return call(_sampling.trilinear_devoxelize_grad, gradient, *saved)[0]

    values, indices, weights = call(_sampling.trilinear_devoxelize, coords, features)
    values = with_gradients(values, [(features, rule)], indices, weights, features.shape[2])
    return Devoxelized(values, indices, weights)


def _maxima(values: Tensor, maxima: Tensor, indices: Tensor) -> Maxima:
    def rule(gradient: Tensor, *saved: Any) -> Tensor:
        return call(_segments.segment_max_grad, gradient, *saved)[0]

    return Maxima(with_gradients(maxima, [(values, rule)], indices, len(values)), indices)


def _beside(rows: Tensor, row_splits: Splits) -> Tensor:
    """The ops take splits from any device, but PyTorch's arithmetic does not."""
    return torch.as_tensor(row_splits, device=rows.device)


def _spread(rows: Tensor, row_splits: Splits, count: int) -> Tensor:
    """Repeats each row over its segment."""
    return rows[call(_segments.segment_ids, _beside(rows, row_splits), count)[0]]


def _gathered(rows: Tensor, index: Tensor) -> Tensor:
    """An index of -1 gives zeros."""
    return torch.cat([rows, rows.new_zeros(1, *rows.shape[1:])])[index.long()]


def _divided(rows: Tensor, counts: Tensor) -> Tensor:
    """In float32 at least, since 16 bits cannot hold every count."""
    wide = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return (wide / counts.reshape(-1, *[1] * (rows.ndim - 1))).to(rows.dtype)
