"""Inputs that exist both in NumPy and on a device, and the comparison of results."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

import pumice

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
NUMPY_DTYPES = [np.dtype(code) for code in "?bhilBHILefd"]
DTYPES = [*NUMPY_DTYPES, BFLOAT16]
ONE_OF_EACH_SIZE = [np.dtype(code) for code in "Bhfl"]

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def is_float(dtype):
    return dtype.kind not in "biu"


def edge_values(dtype):
    """The values at which ops go wrong."""
    if dtype.kind == "b":
        return np.array([False, True])
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 100.25, info.smallest_normal, info.max, np.inf]
        sizes = np.array([float(size) for size in sizes])
        return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, info.max - 1, info.max]
    return np.array(values + ([-1, -2, -7, info.min + 1, info.min] if info.min else []), dtype)


def random_values(shape, dtype, seed=0, high=100):
    """Small whole numbers, which every dtype holds exactly."""
    dtype = np.dtype(dtype)
    low = 0 if dtype.kind in "bu" else -high
    high = 2 if dtype.kind == "b" else high
    return np.array(np.random.default_rng(seed).integers(low, high, shape), dtype)


def shapes(min_dims=0, max_dims=4, min_side=0):
    sides = st.sampled_from([side for side in (1, 2, 3, 4, 5, 8, 17, 0) if side >= min_side])
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


@st.composite
def broadcastable(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from([size, size, 1])) for size in kept)


@st.composite
def views(draw, shape, dtype, device, high=100):
    """A NumPy array and a tensor, equal but apart, with the same offset, steps and axis order."""
    order = draw(st.permutations(range(len(shape))))
    stored, key = [], []
    for size in (shape[axis] for axis in order):
        step, margin = draw(st.sampled_from([1, 1, 1, -1, 2, -2])), draw(st.sampled_from([0, 0, 1]))
        stored.append(size * abs(step) + margin)
        end = None if margin == 0 else 0
        key.append(slice(margin, None, step) if step > 0 else slice(None, end, step))
    base = random_values(stored, dtype, draw(st.integers(0, 1 << 16)), high)
    axes = np.argsort(order).tolist()
    return tuple(whole[(*key, ...)].transpose(axes) for whole in (base, on(device, base)))


def on(device, array):
    """A tensor that shares no memory with the array."""
    return pumice.asarray(np.array(array), device=device)


def assert_same(tensor, expected, ulps=0, least_size=0):
    """Equal in shape and dtype, and in values to within some units in the last place.

    A value below `least_size` has the units of that size.
    """
    __tracebackhide__ = True
    expected, actual = np.asarray(expected), tensor.numpy()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if not is_float(expected.dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    info = ml_dtypes.finfo(expected.dtype)
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        rtol = ulps * float(info.eps)
        atol = max(ulps * float(info.smallest_subnormal), rtol * least_size)
        np.testing.assert_allclose(actual, expected, rtol, atol)


def numpy_result(function, *arguments, **options):
    """What NumPy gives. It has no bfloat16, for which the answer is float32's, rounded."""
    has_bfloat16 = any(getattr(x, "dtype", None) == BFLOAT16 for x in arguments)
    wide = [x.astype("f4") if getattr(x, "dtype", None) == BFLOAT16 else x for x in arguments]
    with np.errstate(all="ignore"):
        result = np.asarray(function(*wide, **options))
        return result.astype(BFLOAT16) if has_bfloat16 and result.dtype == "f4" else result
