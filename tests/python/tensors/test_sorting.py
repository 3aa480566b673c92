import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensor_samples import (
    NUMPY_DTYPES,
    assert_same,
    each_dtype,
    edge_values,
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
