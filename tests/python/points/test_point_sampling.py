"""Furthest point sampling and interpolation, against brute force."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from point_samples import assert_same, on, splits_of

from pumice import ops


def furthest(points, count):
    is_finite = np.isfinite(points).all(1)
    x, y, z = np.where(is_finite, points.T, 0)
    distances = np.where(is_finite, np.inf, -1).astype(points.dtype)
    samples = np.zeros(count, np.int32)
    for i in range(count):
        samples[i] = at = distances.argmax()
        distances = np.minimum(distances, (x - x[at]) ** 2 + (y - y[at]) ** 2 + (z - z[at]) ** 2)
    return samples


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("count", "samples"), [(1, 3), (32, 40), (33, 33), (1025, 300), (33000, 60)]
)
def test_sampling_trees_of_every_depth(device, dtype, count, samples):
    points = (np.random.default_rng(count).standard_normal((2, count, 4)) ** 3).astype(dtype)[
        ..., 1:
    ]
    expected = np.stack([furthest(cloud, samples) for cloud in points])
    assert_same(on(device, ops.furthest_point_sampling, points, samples), expected)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 70)), max_size=4), st.integers(1, 9))
def test_ragged_sampling_with_ties_and_points_that_are_not_finite(device, clouds, side):
    splits = splits_of(count for count, _ in clouds)
    sizes = [samples if count else 0 for count, samples in clouds]
    points = np.random.default_rng(side).integers(0, side, (splits[-1], 3)).astype(np.float32)
    points[::13, 1], points[5::17, 2] = np.nan, np.inf
    expected = [
        row + begin
        for (begin, end), size in zip(pairwise(splits), sizes, strict=True)
        for row in furthest(points[begin:end], size)
    ]
    assert_same(on(device, ops.furthest_point_sampling, points, sizes, splits), np.int32(expected))


def test_sampling_goes_on_across_launches(device):
    points = np.random.default_rng(0).uniform(0, 1, (1, 16500, 3)).astype(np.float32)
    samples = on(device, ops.furthest_point_sampling, points, 16500)
    assert_same(samples[0], furthest(points[0], 16500))


def test_sampling_nothing(device):
    assert on(device, ops.furthest_point_sampling, np.zeros((0, 5, 3)), 2).shape == (0, 2)
    assert on(device, ops.furthest_point_sampling, np.zeros((2, 0, 3)), 0).shape == (2, 0)


TOLERANCES = {"float16": 1e-2, "float32": 1e-5, "float64": 1e-13}


def assert_close(actual, expected, dtype):
    tolerance = TOLERANCES[dtype]
    np.testing.assert_allclose(actual, expected.astype(dtype), tolerance, tolerance, strict=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("channels", "count"), [(1, 9), (10, 1100), (0, 4), (3, 0)])
def test_three_interpolate_and_its_gradient(device, dtype, channels, count):
    rng = np.random.default_rng(1)
    values = rng.standard_normal((2, channels, 70)).astype(dtype)
    gradient = rng.standard_normal((2, channels, count)).astype(dtype)
    indices = rng.integers(0, 70, (2, count, 3))
    weights = rng.uniform(0, 1, indices.shape).astype(dtype)
    matrix = (np.eye(70)[indices] * weights[..., None]).sum(2)
    out = on(device, ops.three_interpolate, values, indices, weights)
    assert_close(out, values @ matrix.mT, dtype)
    back = on(device, ops.three_interpolate_grad, gradient, indices, weights, 70)
    assert_close(back, gradient @ matrix, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("side", "count"), [(1, 5), (5, 300), (2, 0)])
def test_trilinear_devoxelize_and_its_gradient(device, dtype, side, count):
    rng = np.random.default_rng(2)
    grid = rng.standard_normal((2, 5, side, side, side)).astype(dtype)
    gradient = rng.standard_normal((2, 5, count)).astype(dtype)
    coords = rng.uniform(-1, side, (2, 3, count)).round(1).astype(dtype)
    # Each cell's weight falls from 1 at its own place to 0 at its neighbours'.
    places = coords.astype(np.float64).clip(0, side - 1)[..., None]
    tents = (1 - abs(places - np.arange(side))).clip(0).swapaxes(0, 1)
    values, indices, weights = on(device, ops.trilinear_devoxelize, coords, grid)
    assert_close(values, np.einsum("bcxyz,bnx,bny,bnz->bcn", grid, *tents), dtype)
    back = on(device, ops.trilinear_devoxelize_grad, gradient, indices, weights, side)
    assert_close(back, np.einsum("bcn,bnx,bny,bnz->bcxyz", gradient, *tents), dtype)


def test_a_coordinate_that_is_nan_gives_nan(device):
    coords = np.float32([[[np.nan, np.inf], [0, 0], [0, -np.inf]]])
    grid = np.arange(8, dtype=np.float32).reshape(1, 1, 2, 2, 2)
    values = on(device, ops.trilinear_devoxelize, coords, grid).values
    assert_same(values, np.float32([[[np.nan, 4]]]))


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


THREE = ones(1, 2, 3, dtype=int), ones(1, 2, 3)
EIGHT = ones(1, 8, 2, dtype=int), ones(1, 8, 2)


@pytest.mark.parametrize(
    ("op", "arguments", "error", "message"),
    [
        (ops.furthest_point_sampling, (ones(4, 3), 2), ValueError, r"\[batches, points, 3\]"),
        (ops.furthest_point_sampling, (ones(1, 4, 3), -1), ValueError, "sample size is -1"),
        (ops.furthest_point_sampling, (ones(1, 4, 3), [1, 2]), ValueError, "without row_splits"),
        (ops.furthest_point_sampling, (ones(4, 3), [1, 2], [0, 4]), ValueError, "2 sample sizes"),
        (ops.furthest_point_sampling, (ones(4, 3), 1, [0, 4, 4]), ValueError, "cloud 1 has no"),
        (ops.three_interpolate, (ones(1, 4, 1), *THREE), IndexError, "got the index 1"),
        (ops.three_interpolate, (ones(2, 4, 5), *THREE), ValueError, r"here \[2, any, 3\]"),
        (ops.three_interpolate, (ones(1, 4, 5), THREE[1], THREE[1]), TypeError, "integers"),
        (ops.three_interpolate_grad, (ones(1, 4, 2), *THREE, 1), IndexError, "got the index 1"),
        (ops.trilinear_devoxelize, (ones(1, 3, 2), ones(1, 1, 2, 2, 3)), ValueError, "r, r, r"),
        (ops.trilinear_devoxelize_grad, (ones(1, 4, 2), *EIGHT, 1), IndexError, "the index 1"),
        (ops.trilinear_devoxelize_grad, (ones(1, 4, 2), *EIGHT, 2000), ValueError, "1 to 1290"),
    ],
)
def test_bad_arguments(device, op, arguments, error, message):
    with pytest.raises(error, match=message):
        on(device, op, *arguments)
