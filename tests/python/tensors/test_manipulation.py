"""Functions that repeat, rearrange and pick elements."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensor_samples import (
    ONE_OF_EACH_SIZE,
    assert_same,
    broadcastable,
    on,
    random_values,
    shapes,
    views,
)

import pumice

dtypes = st.sampled_from(ONE_OF_EACH_SIZE)


def axes_of(shape):
    return st.integers(-len(shape), len(shape) - 1)


def assert_all_same(tensors, arrays):
    assert type(tensors) is tuple
    for tensor, array in zip(tensors, arrays, strict=True):
        assert_same(tensor, array)


@given(data=st.data(), shape=shapes(min_dims=1), dtype=dtypes)
def test_roll(device, data, shape, dtype):
    a, x = data.draw(views(shape, dtype, device))
    steps = st.integers(-40, 40)
    pairs = data.draw(st.lists(st.tuples(steps, axes_of(shape)), min_size=1, max_size=4))
    shifts, axes = zip(*pairs, strict=True)
    for arguments in [(shifts, axes), (shifts[0], axes), (shifts, axes[0]), (shifts[0], None)]:
        assert_same(pumice.roll(x, *arguments), np.roll(a, *arguments))


@given(data=st.data(), shape=shapes(max_dims=3), dtype=dtypes)
def test_tile(device, data, shape, dtype):
    a, x = data.draw(views(shape, dtype, device))
    repetitions = data.draw(st.lists(st.sampled_from([1, 2, 3, 1, 0]), max_size=4))
    assert_same(pumice.tile(x, repetitions), np.tile(a, repetitions))


@given(data=st.data(), shape=shapes(min_dims=1), dtype=dtypes, count=st.integers(0, 3))
def test_repeat(device, data, shape, dtype, count):
    a, x = data.draw(views(shape, dtype, device))
    axis = data.draw(st.none() | axes_of(shape))
    counts = random_values(a.size if axis is None else shape[axis], "u1", count, high=4)
    assert_same(pumice.repeat(x, count, axis), np.repeat(a, count, axis))
    for given_counts in [counts.tolist(), on(device, counts)]:
        assert_same(pumice.repeat(x, given_counts, axis), np.repeat(a, counts, axis))


def test_repeat_with_long_runs_and_long_gaps(device):
    counts = random_values(30_000, "u2", high=3)
    counts[:2000] = counts[9000:12_000] = counts[-2000:] = 0
    counts[[2000, 5000, 8999]] = [1024, 50_000, 2048]
    a = np.arange(counts.size)
    assert_same(pumice.repeat(on(device, a), on(device, counts)), np.repeat(a, counts))


def test_a_tensor_with_the_most_axes_is_repeated(device):
    a = random_values((2,) * 8, "f4")
    assert_same(pumice.tile(on(device, a), (2,) * 8), np.tile(a, (2,) * 8))
    assert_same(pumice.repeat(on(device, a), 3, 4), np.repeat(a, 3, 4))


@given(data=st.data(), shape=shapes(min_dims=1, min_side=1), dtype=dtypes, count=st.integers(0, 4))
def test_take_along_axis(device, data, shape, dtype, count):
    a, x = data.draw(views(shape, dtype, device))
    axis = data.draw(axes_of(shape))
    picked = [data.draw(st.sampled_from([3, 1] if size == 1 else [size, 1])) for size in shape]
    picked[axis] = count
    indices = random_values(picked, "i2", high=shape[axis])
    expected = np.take_along_axis(a, indices, axis)
    assert_same(pumice.take_along_axis(x, indices, axis), expected)
    assert_same(pumice.take_along_axis(x, on(device, indices), axis=axis), expected)


@given(sizes=st.lists(st.integers(0, 4), max_size=4), indexing=st.sampled_from(["xy", "ij"]))
def test_meshgrid(device, sizes, indexing):
    vectors = [random_values(size, ONE_OF_EACH_SIZE[i], i) for i, size in enumerate(sizes)]
    grids = pumice.meshgrid(*(on(device, vector) for vector in vectors), indexing=indexing)
    assert_all_same(grids, np.meshgrid(*vectors, indexing=indexing))
    assert all(grid.is_writable and grid.device == device for grid in grids)


@given(data=st.data(), shape=shapes(min_dims=1))
def test_views(device, data, shape):
    a, x = data.draw(views(shape, "f4", device))
    b, axis = random_values(data.draw(broadcastable(shape)), "i2"), data.draw(axes_of(shape))
    assert pumice.broadcast_shapes(b.shape, (1, *shape), ()) == (1, *shape)
    assert_all_same(pumice.broadcast_arrays(b, x), np.broadcast_arrays(b, a))
    assert_all_same(pumice.unstack(x, axis=axis), np.unstack(a, axis=axis))
    added = tuple(data.draw(st.permutations(range(-len(shape) - 2, 0)))[:2])
    assert_same(pumice.expand_dims(x, added), np.expand_dims(a, added))


def test_results_are_new_tensors(device):
    x = pumice.arange(1, 4, device=device)
    results = [pumice.roll(x, 0), pumice.tile(x, 1), pumice.repeat(x, 1), *pumice.meshgrid(x)]
    results += [pumice.diff(x, 0), pumice.cumulative_prod(x), pumice.positive(x), pumice.conj(x)]
    for result in results:
        result[...] = 0
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("roll", [(1, 2, 3), (0, 1)], ValueError, "as many of each"),
        ("roll", [1, 2], IndexError, "axis 2 is out of range"),
        ("tile", [(2, -1)], ValueError, "a count of -1"),
        ("tile", [(2**62, 2**62)], ValueError, "too large"),
        ("repeat", [-1], ValueError, "a count of -1"),
        ("repeat", [2**62], ValueError, "too large"),
        ("repeat", [[2, -1], 0], ValueError, "a negative count"),
        ("repeat", [[2**63 - 1, 2**63 - 1, 3], 1], ValueError, "a sum past"),
        ("repeat", [[1, 2], 1], ValueError, r"counts of shape \[2\]; expected \[3\]"),
        ("repeat", [[1.0, 2.0], 0], TypeError, "float64 counts"),
        ("repeat", [2.0], TypeError, "float64 counts"),
        ("take_along_axis", [[[3]]], IndexError, "index 3 is out of range for axis 1"),
        ("take_along_axis", [[0, 0]], ValueError, "expected as many axes"),
        ("take_along_axis", [[[0]] * 3], ValueError, "broadcast except for axis 1"),
        ("take_along_axis", [[[True]]], TypeError, "bool indices"),
        ("broadcast_arrays", [[1, 2]], ValueError, r"cannot broadcast \[2, 3\] with \[2\]"),
        ("expand_dims", [(0, -4)], ValueError, "repeated axis"),
    ],
)
def test_bad_arguments_are_named(device, name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(pumice, name)(pumice.ones((2, 3), "f4", device=device), *arguments)
