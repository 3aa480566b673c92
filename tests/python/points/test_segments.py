"""Segment reductions and scatters, against loops in NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from point_samples import assert_same, on, splits_of

import pumice
from pumice import ops

# Empty segments, and long ones that start, end and lie on either side of a chunk of 512 rows.
LENGTHS = [0, 3, 509, 512, 0, 0, 1, 1700, 511, 2, 0]


def reduced(values, groups):
    """Sums, means, maxima and their rows, for lists of rows."""
    sums, maxima = np.zeros((2, len(groups), *values.shape[1:]))
    winners = np.full(sums.shape, -1)
    means = sums.copy()
    for i, rows in enumerate(groups):
        if len(rows):
            own = values[rows].astype(np.float64)
            sums[i], means[i], maxima[i] = own.sum(0), own.mean(0), own.max(0)
            winners[i] = rows[own.argmax(0)]
    return *(x.astype(values.dtype) for x in (sums, means, maxima)), winners


def check_reductions(device, functions, values, groups, *arguments):
    total, mean, most = (on(device, function, values, *arguments) for function in functions)
    sums, means, maxima, winners = reduced(values, groups)
    assert_same(total, sums)
    assert_same(mean, means)
    assert_same(most.values, maxima)
    assert_same(most.indices, winners)


def check_segments(device, values, splits):
    groups = [np.arange(*ends) for ends in pairwise(splits)]
    functions = ops.segment_sum, ops.segment_mean, ops.segment_max
    check_reductions(device, functions, values, groups, splits)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("row", [(), (3,), (2, 11), (0,)])
def test_segments_of_every_length(device, dtype, row):
    # Small integers have exact sums, and many ties.
    values = np.random.default_rng(0).integers(-99, 90, (sum(LENGTHS), *row)).astype(dtype)
    check_segments(device, values, splits_of(LENGTHS))


@settings(max_examples=30)
@given(st.lists(st.integers(0, 4) | st.integers(0, 1200), max_size=8), st.integers(1, 21))
def test_any_segments_of_a_strided_array(device, lengths, channels):
    values = np.random.default_rng(1).integers(-9, 9, (channels, sum(lengths))).astype(np.float32)
    splits = splits_of(lengths)
    check_segments(device, values.T[::-1], splits)
    ids = on(device, ops.segment_ids, splits, sum(lengths))
    assert_same(ids, np.repeat(np.arange(len(lengths)), lengths))


@pytest.mark.parametrize("dtype", ["int16", "uint32", "int64"])
def test_scatters(device, dtype):
    rng = np.random.default_rng(2)
    choices = [0, 2, 2, 2, 5] + ([] if dtype == "uint32" else [-1, -1])
    index = rng.choice(choices, 4000).astype(dtype)
    values = rng.integers(-999, 999, (4000, 5)).astype(np.float32)
    groups = [np.flatnonzero(index == i) for i in range(7)]
    functions = ops.scatter_add, ops.scatter_mean, ops.scatter_max
    check_reductions(device, functions, values, groups, index, 7)
    check_reductions(device, functions, values[:0], [[]] * 2, index[:0], 2)


def test_nan_wins_and_a_mean_does_not_overflow(device):
    values = np.float32([1, np.nan, 5, np.nan, -np.inf])
    most = on(device, ops.segment_max, values, [0, 4, 5])
    assert_same(most.values, np.float32([np.nan, -np.inf]))
    assert most.indices.tolist() == [1, 4]
    large = np.full(3, 2**31 - 1, np.int32)
    assert_same(on(device, ops.segment_mean, large, [0, 3]), large[:1])


def test_sums_are_accurate_and_the_same_on_any_threads(device, set_threads):
    values = np.random.default_rng(3).uniform(0, 1, (200_000, 2)).astype(np.float32)
    sums = []
    for threads in (1, 3):
        set_threads(threads)
        sums.append(on(device, ops.segment_sum, values, [0, 7, len(values)]))
    assert_same(*sums)
    np.testing.assert_allclose(sums[0][1], values[7:].sum(0, np.float64), rtol=2e-6)


def test_the_gradient_of_a_maximum_goes_to_its_row(device):
    values = np.float32([[1, 7], [3, 7], [2, 0]])
    indices = on(device, ops.segment_max, values, [0, 2, 2, 3]).indices
    gradient = on(device, ops.segment_max_grad, np.float32([[1, 2], [3, 4], [5, 6]]), indices, 3)
    assert_same(gradient, np.float32([[0, 2], [1, 0], [5, 6]]))


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "int64"])
@pytest.mark.parametrize(("row", "default"), [((), 1), ((2,), [1, 0]), ((2, 3), 1)])
@pytest.mark.parametrize("columns", [0, 2, 600])
def test_ragged_to_dense(device, dtype, row, default, columns):
    values = np.random.default_rng(4).integers(0, 9, (sum(LENGTHS), *row)).astype(dtype)
    splits = splits_of(LENGTHS)
    expected = np.full((len(LENGTHS), columns, *row), default, dtype)
    for dense, (begin, end) in zip(expected, pairwise(splits), strict=True):
        dense[: end - begin] = values[begin:end][:columns]
    assert_same(on(device, ops.ragged_to_dense, values, splits, columns, default), expected)


@pytest.mark.parametrize(
    ("op", "arguments", "error", "message"),
    [
        (ops.segment_sum, ([1, 4],), ValueError, "row split 0 is 1"),
        (ops.segment_mean, (np.array([0, 3, 2, 4]),), ValueError, "row split 2 is 2"),
        (ops.segment_max, ([0, 9],), ValueError, "end at 4"),
        (ops.segment_sum, ([0.0, 4.0],), TypeError, "expected integers"),
        (ops.ragged_to_dense, ([0, 5], 2), ValueError, "end at 4"),
        (ops.ragged_to_dense, ([0, 4], -1), ValueError, "columns is -1"),
        (ops.ragged_to_dense, ([0, 4], 2, [1, 2, 3]), ValueError, "broadcast"),
        (ops.scatter_add, (np.array([0, 1, 2, 3]), 3), IndexError, "got the index 3"),
        (ops.scatter_max, (np.array([0, -2, 1, 1]), 3), IndexError, "got the index -2"),
        (ops.scatter_add, (np.array([0, 1]), 3), ValueError, r"here \[4\]"),
        (ops.segment_max_grad, (np.array([0, 1, 2, 9]), 9), IndexError, "got the index 9"),
    ],
)
def test_bad_arguments(device, op, arguments, error, message):
    with pytest.raises(error, match=message):
        on(device, op, np.ones(4, np.float32), *arguments)


def test_bad_values(device):
    with pytest.raises(TypeError, match="got bool values"):
        on(device, ops.segment_sum, np.ones(2, bool), [0, 2])
    with pytest.raises(ValueError, match=r"expected \[rows, \.\.\.\]"):
        ops.segment_sum(pumice.ones((), device=device), [0, 1])
