"""The fixed-radius search against every pairwise distance."""

import numpy as np
import pytest

import pumice
from pumice import ops


def search(device, points, queries, *arguments, **options):
    given = [pumice.asarray(array, device=device) for array in (points, queries)]
    return [tensor.numpy() for tensor in ops.fixed_radius_search(*given, *arguments, **options)]


@pytest.mark.parametrize("metric", ["L1", "L2", "Linf"])
@pytest.mark.parametrize(("dtype", "origin"), [(np.float32, -1), (np.float64, 4_500_000)])
def test_finds_every_point_within_the_radius(device, metric, dtype, origin):
    rng = np.random.default_rng(0)
    # On a lattice, so that distances are exact and many lie on the radius itself.
    points = (rng.integers(0, 16, (400, 3)) / 8 + origin).astype(dtype)
    queries = np.concatenate([points[:50], points[300:] + dtype(0.125)])
    points[7, 1], queries[9, 0], points[11] = np.nan, np.inf, 1e30
    splits = [0, 250, 250, 400], [0, 60, 70, 150]
    index, starts, distances, _ = search(
        device,
        points,
        queries,
        0.375,
        *splits,
        metric=metric,
        ignore_query_point=True,
        return_distances=True,
    )

    apart = np.abs(queries[:, None].astype(np.float64) - points)
    every = {"L1": apart.sum(2), "L2": (apart**2).sum(2), "Linf": apart.max(2)}[metric]
    point_batch, query_batch = (np.repeat(np.arange(3), np.diff(s)) for s in splits)
    near = (every <= (0.375**2 if metric == "L2" else 0.375)) & (every > 0)
    near &= query_batch[:, None] == point_batch
    owner = np.repeat(np.arange(150), np.diff(starts))
    assert len(index) > 150
    assert sorted(zip(owner, index, strict=True)) == list(zip(*np.nonzero(near), strict=True))
    np.testing.assert_array_equal(distances, every[owner, index])
    on_cpu = search("cpu", points, queries, 0.375, *splits, metric=metric, ignore_query_point=True)
    np.testing.assert_array_equal(index, on_cpu[0])


def test_taps_run_along_x_first(device):
    cells = np.indices((3, 3, 3)).reshape(3, -1).T[:, ::-1]
    points = ((cells - 1) * 0.2 + 0.03).astype(np.float32)
    index, _, _, taps = search(
        device,
        points,
        np.zeros((1, 3), np.float32),
        0.3,
        metric="Linf",
        kernel_size=3,
        voxel_size=0.2,
    )
    assert len(index) == 27
    np.testing.assert_array_equal(taps, index)


def test_nothing_to_search(device):
    some, none = np.ones((2, 3)), np.ones((0, 3))
    assert [a.tolist() for a in search(device, none, some, 1)] == [[], [0, 0, 0], [], []]
    assert [a.tolist() for a in search(device, some, none, 1)] == [[], [0], [], []]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 3)), 0), "radius is 0"),
        ((np.ones((2, 3)), np.nan), "radius is nan"),
        ((np.ones((2, 2)), 1), r"queries of shape \[2, 2\]"),
        ((np.ones((2, 3), np.float32), 1), "float32 queries"),
        ((np.ones((2, 3)), 1, [0, 2]), "same batches"),
        ((np.ones((2, 3)), 1, [0, 2], [0, 3]), "queries_row_splits must"),
    ],
)
def test_bad_arguments_are_named(device, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        search(device, np.ones((2, 3)), *arguments)


def test_cells_beyond_int32_stay_apart(device):
    """They would otherwise share one bin, and every pair of points would be compared."""
    points = np.array([500_000.0, 4_500_000.0, 0]) + np.arange(200_000)[:, None] * [0, 0.01, 0]
    index, _, _, _ = search(device, points, points, 0.001)
    np.testing.assert_array_equal(index, np.arange(len(points)))
