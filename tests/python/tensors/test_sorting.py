import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensor_samples import (
    NUMPY_DTYPES,
    assert_same,
    each_dtype,
    edge_values,
    is_float,
    numpy_result,
    on,
    shapes,
    views,
)

import pumice

EVERYTHING = {"return_index": True, "return_inverse": True, "return_counts": True}


def check_sorts(x, a, axis):
    assert_same(pumice.argsort(x, axis), numpy_result(np.argsort, a, axis, kind="stable"))
    assert_same(pumice.sort(x, axis), numpy_result(np.sort, a, axis, kind="stable"))


@given(data=st.data(), shape=shapes(min_dims=1), dtype=st.sampled_from(NUMPY_DTYPES))
def test_any_axis_of_any_view(device, data, shape, dtype):
    a, x = data.draw(views(shape, dtype, device, high=2))
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1))
    check_sorts(x, a, axis)
    expected = np.unique(a, axis=axis, **EVERYTHING)
    assert_same(pumice.unique(x, axis=axis), expected[0])
    for part, right in zip(pumice.unique(x, axis=axis, **EVERYTHING), expected, strict=True):
        assert_same(part, right)


@each_dtype
def test_edge_values_sort_stably(device, dtype):
    values = edge_values(dtype)
    if dtype.kind not in "biu":
        values = np.append(values, -values[-1:])
    a = np.random.default_rng(0).choice(values, (700, 30))
    x = on(device, a)
    for axis in [0, 1, None]:
        check_sorts(x, a, axis)
    for index, part in enumerate(pumice.unique(x, **EVERYTHING)):
        assert_same(part, numpy_result(lambda a, i=index: np.unique(a, **EVERYTHING)[i], a))


def test_unique_voxels(device):
    cells = np.random.default_rng(0).integers(-9, 9, (20_000, 3), np.int32)
    values, counts = pumice.unique(on(device, cells), axis=0, return_counts=True)
    expected = np.unique(cells, axis=0, return_counts=True)
    assert_same(values, expected[0])
    assert_same(counts, expected[1])


@pytest.mark.parametrize("name", ["sort", "argsort", "unique"])
def test_too_many_elements_are_refused_at_once(device, name):
    with pytest.raises(ValueError, match=r"the limit is 2\^31 - 1"):
        getattr(pumice, name)(pumice.broadcast_to(pumice.ones((), device=device), 2**31))


@each_dtype
def test_descending_sorts_are_stable_and_put_nan_last(device, dtype):
    a = np.random.default_rng(0).choice(edge_values(dtype), (90, 30))
    x = on(device, a)
    for axis in [0, 1]:
        reversed_order = -a.astype("f8") if is_float(dtype) else ~a
        expected = np.argsort(reversed_order, axis, kind="stable")
        assert_same(pumice.argsort(x, axis, descending=True), expected)
        assert_same(pumice.sort(x, axis, descending=True), np.take_along_axis(a, expected, axis))


@each_dtype
def test_the_standards_unique_functions_keep_each_nan(device, dtype):
    a = np.random.default_rng(0).choice(edge_values(dtype), (20, 7))
    x = on(device, a)
    for part, field in enumerate(["values", "indices", "inverse_indices", "counts"]):
        expected = numpy_result(lambda a, i=part: np.unique_all(a)[i], a)
        assert_same(getattr(pumice.unique_all(x), field), expected)
        for found in [pumice.unique_counts(x), pumice.unique_inverse(x)]:
            if field in found._fields:
                assert_same(getattr(found, field), expected)
    assert_same(pumice.unique_values(x), pumice.unique_all(x).values.numpy())
    assert pumice.unique_all(x[:0]).inverse_indices.shape == (0, 7)


@each_dtype
def test_searchsorted(device, dtype):
    values, rng = edge_values(dtype), np.random.default_rng(0)
    sought = rng.choice(values, (5, 27))
    for length in [0, 1, 2, 3, 16, 77]:
        a = rng.choice(values, length)
        order = numpy_result(np.argsort, a)
        backwards = on(device, a[order[::-1]])
        for side in ["left", "right"]:
            expected = numpy_result(np.searchsorted, a[order], sought.T, side)
            assert_same(pumice.searchsorted(backwards[::-1], on(device, sought).T, side), expected)
            assert_same(pumice.searchsorted(on(device, a), sought.T, side, order), expected)


def test_searchsorted_promotes(device):
    a = np.array([0, 2, 2, 255], "u1")
    for sought in [2, 2.5, -1, 256, 2**64, -(2**64), np.nan, [], [-1, 3, 300], np.int8(-1)]:
        assert_same(pumice.searchsorted(on(device, a), sought), np.searchsorted(a, sought))
    with pytest.raises(ValueError, match=r"got shape \[1, 4\]; expected one axis"):
        pumice.searchsorted(on(device, a)[None], 1)
    with pytest.raises(ValueError, match="got side 'middle'"):
        pumice.searchsorted(on(device, a), 1, "middle")
    with pytest.raises(ValueError, match=r"a sorter of shape \[1\]"):
        pumice.searchsorted(on(device, a), 1, sorter=[0])
    with pytest.raises(IndexError, match="index 4 is out of range"):
        pumice.searchsorted(on(device, a), 1, sorter=[0, 1, 2, 4])


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_isin_agrees_with_equal(device, dtype):
    a = edge_values(dtype)[:, None]
    for other in NUMPY_DTYPES:
        for values in [edge_values(other)[::-2], edge_values(other)[:1], np.empty(0, other)]:
            expected = (a == values).any(1, keepdims=True)
            assert_same(pumice.isin(on(device, a), on(device, values)), expected)
    assert_same(pumice.isin(on(device, a), 1, invert=True), a != 1)
    assert_same(pumice.isin(1, on(device, a)), True)
