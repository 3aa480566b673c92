"""The ops that group points by voxel, against dictionaries of points."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from point_samples import assert_same, on, splits_of

from pumice import ops


def grouped(scaled, keeps, first=0):
    """Each cell with its rows, sorted from the last axis to the first."""
    groups = defaultdict(list)
    for row in np.flatnonzero(keeps):
        groups[tuple(map(int, np.floor(scaled[row])))].append(first + row)
    return sorted(groups.items(), key=lambda item: item[0][::-1])


def cloud(count, dims, dtype):
    """Many points lie on boundaries, and a few are not finite."""
    points = np.random.default_rng(dims).uniform(-1, 1, (count, dims)).round(2).astype(dtype)
    points[5::97, 0] = np.nan
    points[6::97, -1] = -np.inf
    return points


def check_voxelize(device, points, splits, size, low, high, max_points=None, max_voxels=None):
    voxels = on(device, ops.voxelize, points, splits, size, low, high, max_points, max_voxels)
    size, low, high = (np.asarray(x, points.dtype) for x in (size, low, high))
    batches = []
    for begin, end in pairwise([0, len(points)] if splits is None else splits):
        own = points[begin:end]
        inside = ((own >= low) & (own <= high)).all(1)
        batches.append(grouped((own - low) * (1 / size), inside, begin)[:max_voxels])
    cells = [cell for batch in batches for cell, _ in batch]
    lists = [rows[:max_points] for batch in batches for _, rows in batch]
    assert_same(voxels.voxel_coords, np.int32(cells).reshape(-1, points.shape[1]))
    assert_same(voxels.voxel_point_indices, np.int64([row for rows in lists for row in rows]))
    assert_same(voxels.voxel_point_row_splits, splits_of(map(len, lists)))
    assert_same(voxels.voxel_batch_splits, splits_of(map(len, batches)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dims", range(1, 9))
@pytest.mark.parametrize("caps", [(None, None), (2, 7), (0, 2**63 - 1), (3, 0)])
def test_voxelize(device, dtype, dims, caps):
    size = np.linspace(0.3, 0.9, dims)
    check_voxelize(device, cloud(600, dims, dtype), [0, 250, 250, 600], size, -0.9, 0.9, *caps)


@pytest.mark.parametrize(("dims", "size"), [(3, 1e-8), (5, 1e-4), (8, 0.01)])
def test_voxelize_on_a_huge_grid(device, dims, size):
    check_voxelize(device, np.tile(cloud(150, dims, np.float64), (2, 1)), None, size, -1, 1)


def test_voxelize_without_voxels(device):
    check_voxelize(device, np.zeros((0, 3), np.float32), [0, 0], 1, 0, 1)
    check_voxelize(device, np.zeros((0, 3), np.float32), [0], 1, 0, 1)
    check_voxelize(device, np.full((4, 3), 9, np.float32), None, 1, 0, 1)


@pytest.mark.parametrize("position_fn", ["average", "nearest_neighbor", "center"])
@pytest.mark.parametrize("feature_fn", ["average", "nearest_neighbor", "max"])
@pytest.mark.parametrize(
    ("count", "dims", "dtype"), [(500, 3, np.float32), (300, 2, np.float64), (0, 3, np.float32)]
)
def test_voxel_pooling_and_its_gradient(device, position_fn, feature_fn, count, dims, dtype):
    rng = np.random.default_rng(0)
    points = cloud(count, dims, dtype) + rng.uniform(0, 0.01, (count, dims)).astype(dtype)
    features = rng.standard_normal((count, 2, 2)).astype(dtype)
    groups = grouped(points * (1 / dtype(0.4)), np.isfinite(points).all(1))
    gradient = rng.standard_normal((len(groups), 2, 2)).astype(dtype)

    positions, pooled = np.zeros((len(groups), dims), dtype), np.zeros_like(gradient)
    spread = np.zeros_like(features)
    for voxel, (cell, rows) in enumerate(groups):
        centre = (np.array(cell) + 0.5) * 0.4
        nearest = np.eye(len(rows))[np.linalg.norm(points[rows] - centre, axis=1).argmin()]
        shares = {"average": np.full(len(rows), 1 / len(rows)), "nearest_neighbor": nearest}
        positions[voxel] = shares[position_fn] @ points[rows] if position_fn in shares else centre
        own = features[rows]
        weights = shares[feature_fn][:, None, None] if feature_fn in shares else own == own.max(0)
        pooled[voxel], spread[rows] = (weights * own).sum(0), weights * gradient[voxel]

    result = on(device, ops.voxel_pooling, points, features, 0.4, position_fn, feature_fn)
    found = on(device, ops.voxel_pooling_grad, points, features, 0.4, gradient, feature_fn)
    for actual, expected in zip((*result, found), (positions, pooled, spread), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6, strict=True)


@pytest.mark.parametrize("class_dtype", ["int8", "int32", "int64"])
@pytest.mark.parametrize(("size", "cap"), [(0.3, None), (0.3, 20), (5, None), (0.3, 0)])
def test_grid_subsample(device, class_dtype, size, cap):
    rng = np.random.default_rng(1)
    points, splits = cloud(1500, 3, np.float32), [0, 0, 10, 1500]
    points[10:] += 17
    features = rng.standard_normal((1500, 2))
    classes = rng.choice([np.iinfo(class_dtype).max, -3, 4], 1500).astype(class_dtype)
    step, batches = np.float32(size), [[]]
    for begin, end in pairwise(splits[1:]):
        own = points[begin:end]
        corner = np.floor(np.where(np.isfinite(own), own, np.inf).min(0) * (1 / step)) * step
        lists = [rows for _, rows in grouped((own - corner) / step, np.isfinite(own).all(1), begin)]
        kept = len(lists) if cap is None else min(cap, len(lists))
        batches.append([lists[i * len(lists) // kept] for i in range(kept)])
    lists = [rows for batch in batches for rows in batch]

    options = {"features": features, "classes": classes, "max_points": cap}
    result = on(device, ops.grid_subsample, points, size, splits, **options)
    assert_same(result.row_splits, splits_of(map(len, batches)))
    for actual, values in ((result.points, points), (result.features, features)):
        means = np.reshape([values[rows].mean(0) for rows in lists], (-1, values.shape[1]))
        np.testing.assert_allclose(actual, means, rtol=1e-5)
    tallies = [np.unique_counts(classes[rows]) for rows in lists]
    commonest = [values[counts == counts.max()].min() for values, counts in tallies]
    assert_same(result.classes, np.array(commonest, class_dtype))


def test_grid_subsample_gives_only_what_it_was_given(device):
    result = on(device, ops.grid_subsample, np.float32([[0, 0], [0.5, 0], [3, 0]]), 1)
    assert result.points.tolist() == [[0.25, 0], [3, 0]]
    assert (result.row_splits.tolist(), result.features, result.classes) == ([0, 2], None, None)
    nothing = on(device, ops.grid_subsample, np.zeros((0, 3)), 1, classes=np.zeros(0, np.int32))
    assert (nothing.points.shape, nothing.classes.shape) == ((0, 3), (0,))


POINTS = np.float32([[0, 0, 0], [1, 2, 3]])


@pytest.mark.parametrize(
    ("op", "arguments", "error", "message"),
    [
        (ops.voxelize, (POINTS, [0, 3], 1, 0, 1), ValueError, "end at 2"),
        (ops.voxelize, (POINTS, None, 0, 0, 1), ValueError, "voxel size is 0"),
        (ops.voxelize, (POINTS, None, [1, 1], 0, 1), ValueError, "expected 1 or 3"),
        (ops.voxelize, (POINTS, None, 1, 2, 1), ValueError, "from 2 to 1"),
        (ops.voxelize, (POINTS, None, 1, 0, np.inf), ValueError, r"under 2\^31 voxels"),
        (ops.voxelize, (POINTS, None, 1, 0, 1, -1), ValueError, "max_points_per_voxel is -1"),
        (ops.voxelize, (np.ones((2, 9)), None, 1, 0, 1), ValueError, "1 to 8 dimensions"),
        (ops.voxelize, (np.ones((2, 8)), None, 1e-6, 0, 1), ValueError, r"over 2\^63 voxels"),
        (ops.voxelize, (np.ones((2, 3), int), None, 1, 0, 1), TypeError, "float32 or float64"),
        (ops.voxel_pooling, (POINTS, POINTS[:1], 1), ValueError, r"here \[2, 3\]"),
        (ops.voxel_pooling, (POINTS, POINTS, 1e-12), ValueError, "point 1 lies over"),
        (ops.voxel_pooling, (POINTS, POINTS, 1, "max"), ValueError, "position_fn is 'max'"),
        (ops.voxel_pooling_grad, (POINTS, POINTS, 9, POINTS), ValueError, r"here \[1, 3\]"),
        (ops.grid_subsample, (POINTS, np.nan), ValueError, "voxel size is nan"),
    ],
)
def test_bad_arguments(device, op, arguments, error, message):
    with pytest.raises(error, match=message):
        on(device, op, *arguments)
