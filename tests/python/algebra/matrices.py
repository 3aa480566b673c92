"""Test matrices, and a comparison that allows for rounding."""

import numpy as np
from numpy.testing import assert_allclose

import pumice


def normal(shape, dtype, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def regular(shape, dtype):
    """Well conditioned, yet in need of pivoting."""
    size = shape[-1]
    return (normal(shape, dtype) + 4 * size**0.5 * np.eye(size)[::-1]).astype(dtype)


def assert_close(actual, expected, dtype, scale=None):
    """Within a few hundred rounding errors of the largest element."""
    actual = actual.numpy() if isinstance(actual, pumice.Tensor) else actual
    assert actual.shape == np.shape(expected)
    assert actual.dtype == dtype
    scale = np.max(np.abs(expected), initial=0) if scale is None else scale
    assert_allclose(actual, expected, rtol=0, atol=200 * np.finfo(dtype).eps * float(scale))
