"""Reductions over groups of rows.

Values are [rows, ...], in floats, int32 or int64, and a result is [groups, ...] in the same dtype.
A group without rows gives 0.
"""

import operator
from typing import NamedTuple

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import points as _core
from pumice.ops._arguments import Array


class _Maxima(NamedTuple):
    values: Tensor
    indices: Tensor


def segment_sum(values: Array, row_splits: Array) -> Tensor:
    """For each `s`, the sum of the rows from `row_splits[s]` up to `row_splits[s + 1]`."""
    return _core.segment_sum(asarray(values), asarray(row_splits))


def segment_mean(values: Array, row_splits: Array) -> Tensor:
    """The mean of each segment's rows. Integers are rounded towards zero."""
    return _core.segment_mean(asarray(values), asarray(row_splits))


def segment_max(values: Array, row_splits: Array) -> _Maxima:
    """Each segment's maxima, and the first row that holds each, or -1. NaN wins."""
    return _Maxima(*_core.segment_max(asarray(values), asarray(row_splits)))


def segment_ids(row_splits: Array, count: int) -> Tensor:
    """The segment of each of `count` rows. It spreads the gradient of a sum: `gradient[ids]`."""
    return _core.segment_ids(asarray(row_splits), operator.index(count))


def segment_max_grad(gradient: Array, indices: Array, count: int) -> Tensor:
    """The gradient of the `count` rows that `segment_max` or `scatter_max` reduced."""
    return _core.segment_max_grad(asarray(gradient), asarray(indices), operator.index(count))


def scatter_add(values: Array, index: Array, count: int) -> Tensor:
    """Adds row `i` to row `index[i]` of `count` rows of zeros. An index of -1 drops its row."""
    return _core.scatter_add(asarray(values), asarray(index), operator.index(count))


def scatter_mean(values: Array, index: Array, count: int) -> Tensor:
    """As `segment_mean`, over the groups of `scatter_add`."""
    return _core.scatter_mean(asarray(values), asarray(index), operator.index(count))


def scatter_max(values: Array, index: Array, count: int) -> _Maxima:
    """As `segment_max`, over the groups of `scatter_add`."""
    return _Maxima(*_core.scatter_max(asarray(values), asarray(index), operator.index(count)))


def ragged_to_dense(
    values: Array, row_splits: Array, out_col_size: int, default_value: Array = 0
) -> Tensor:
    """[segments, out_col_size, ...]: each segment's first rows, and then `default_value`."""
    rows = asarray(values)
    return _core.ragged_to_dense(
        rows, asarray(row_splits), operator.index(out_col_size), asarray(default_value, rows.dtype)
    )
