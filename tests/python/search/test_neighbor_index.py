"""Every search against all pairwise distances."""

import numpy as np
import pytest

import pumice
from pumice import ops

METRICS = ["L1", "L2", "Linf"]
DTYPES = [np.float32, np.float64]


def pairwise(points, queries, metric, splits=None, ignore_query_point=False):
    """Rounded as the searches round. NaN for a pair that cannot be neighbours."""
    every = np.zeros((len(queries), len(points)), points.dtype)
    with np.errstate(all="ignore"):
        for axis in range(points.shape[1]):
            gap = np.abs(queries[:, None, axis] - points[:, axis])
            squared = gap * gap if metric == "L2" else gap
            every = np.maximum(every, gap) if metric == "Linf" else every + squared
    every[~np.isfinite(queries).all(1)] = every[:, ~np.isfinite(points).all(1)] = np.nan
    if splits:
        of_point, of_query = (np.repeat(np.arange(len(s) - 1), np.diff(s)) for s in splits)
        every[of_query[:, None] != of_point] = np.nan
    if ignore_query_point:
        every[(queries[:, None] == points).all(2)] = np.nan
    return every


def nearest(every, k):
    every = np.pad(every, [(0, 0), (0, k)], constant_values=np.nan)
    index = np.argsort(every, axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(every, index, 1)
    absent = np.isnan(distances)
    return np.where(absent, -1, index), np.where(absent, np.inf, distances), (~absent).sum(1)


def uneven_cloud(rng, count, dims, dtype):
    """Clusters of very different sizes, with ties, copies, wild points and gaps."""
    centres = rng.uniform(-50, 50, (4, dims))
    cluster = rng.integers(0, 4, count)
    spread = np.array([1e-3, 0.1, 2, 20])[cluster, None]
    points = centres[cluster] + spread * rng.standard_normal((count, dims))
    points[cluster == 2] = np.round(points[cluster == 2])
    points += 4_500_000 if dtype == np.float64 else 0
    for value in (np.nan, np.inf, 1e30, 0):
        points[rng.random(count) < 0.005, rng.integers(dims)] = value
    return points.astype(dtype)


def random_case(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 16, 17, 256, 257, 1500, 4200]))
    dims = int(rng.choice([1, 2, 3, 3, 3, 4, 9]))
    both = uneven_cloud(rng, count + 60, dims, DTYPES[seed % 2])
    points, queries = both[:count], both[rng.integers(0, len(both), 120)]
    queries[:20] += 0.25
    batches = int(rng.choice([1, 1, 3, 20]))
    splits = [
        [0, *np.sort(rng.integers(0, len(cloud) + 1, batches - 1)), len(cloud)]
        for cloud in (points, queries)
    ]
    options = {"metric": METRICS[seed % 3], "ignore_query_point": bool(rng.integers(2))}
    every = pairwise(points, queries, splits=splits, **options)
    return rng, points, queries, splits, options, every


def on(device, *arrays):
    return [pumice.asarray(array, device=device) for array in arrays]


def assert_all_equal(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(actual.numpy(), wanted)


def bound(radius, metric, dtype):
    radius = np.asarray(radius, dtype)
    return np.where(radius < 0, -1, radius * radius if metric == "L2" else radius)


@pytest.mark.parametrize("seed", range(24))
def test_k_nearest_and_hybrid(device, seed):
    _, points, queries, splits, options, every = random_case(seed)
    index = ops.NeighborIndex(*on(device, points), splits[0])
    near = np.where(every <= bound(2, options["metric"], points.dtype), every, np.nan)
    for k in (1, 4, 11, 16, 32, 33, 128, 600):
        found = index.knn(*on(device, queries), k, splits[1], **options)
        assert_all_equal(found, nearest(every, k))
        found = index.knn(*on(device, queries), k, splits[1], radius=2, **options)
        assert_all_equal(found, nearest(near, k))


@pytest.mark.parametrize("seed", range(12))
def test_so_many_queries_that_each_starts_from_the_last(device, seed):
    _, points, queries, splits, options, every = random_case(seed)
    copies = 555
    index = ops.NeighborIndex(*on(device, points), splits[0])
    many = np.repeat(queries, copies, 0)
    found = index.knn(*on(device, many), 5, np.multiply(splits[1], copies), **options)
    assert_all_equal(found, [np.repeat(part, copies, 0) for part in nearest(every, 5)])


@pytest.mark.parametrize("seed", range(24, 48))
def test_a_radius_for_each_query(device, seed):
    rng, points, queries, splits, options, every = random_case(seed)
    radii = rng.choice([-1, np.nan, 0, 0.002, 0.2, 1, 2, 200], len(queries)).astype(points.dtype)
    limits = bound(radii, options["metric"], points.dtype)[:, None]
    index, distances, counts = nearest(np.where(every <= limits, every, np.nan), len(points))
    starts = np.cumsum([0, *counts])
    expected = index[index >= 0], starts, distances[index >= 0]

    tree = ops.NeighborIndex(*on(device, points), splits[0])
    given = *on(device, queries, radii), splits[1]
    assert_all_equal(tree.within(*given, return_distances=True, sort=True, **options), expected)

    options |= {"return_distances": True, "normalize_distances": True}
    found = ops.radius_search(*on(device, points, queries, radii), *splits, **options)
    assert_all_equal(found, ops.radius_search(points, queries, radii, *splits, **options))
    owner, neighbor = np.repeat(np.arange(len(queries)), counts), found[0].numpy()
    assert sorted(zip(owner, neighbor, strict=True)) == sorted(zip(owner, expected[0], strict=True))
    divisors = np.where(limits > 0, limits, 1)[owner, 0]
    np.testing.assert_array_equal(found[2].numpy(), every[owner, neighbor] / divisors)


@pytest.mark.parametrize("seed", range(48, 54))
@pytest.mark.parametrize("k", [3, 2**40])
def test_k_nearest_as_a_list(device, seed, k):
    _, points, queries, splits, options, every = random_case(seed)
    found = ops.knn_search(
        *on(device, points, queries), k, *splits, return_distances=True, **options
    )
    index, distances, counts = nearest(every, min(k, len(points)))
    assert_all_equal(found, (index[index >= 0], np.cumsum([0, *counts]), distances[index >= 0]))


def test_a_scan_among_its_own_points(device, test_data):
    scan = np.fromfile(test_data / "scans/kitti_000000.bin", np.float32).reshape(-1, 4)[:, :3]
    (points,) = on(device, scan)
    found = ops.NeighborIndex(points).knn(points, 16)
    some = slice(None, None, 4001)
    assert_all_equal([part[some] for part in found], nearest(pairwise(scan, scan[some], "L2"), 16))


@pytest.mark.parametrize("dtype", DTYPES)
def test_copies_and_wild_points_do_not_make_it_compare_all_pairs(device, dtype):
    count = 100_000
    line = np.random.default_rng(0).permutation(count) + 10
    points = np.zeros((2 * count + 2, 3), dtype)
    points[count:-2, 1], points[-2:, 0] = line, (1e15, -1e30)
    (given,) = on(device, points)
    index = ops.NeighborIndex(given)
    assert (index.knn(given[:count], 3).indices.numpy() == [0, 1, 2]).all()
    others = index.knn(given[:-2], 1, ignore_query_point=True).distances.numpy()[:, 0]
    np.testing.assert_array_equal(others, np.repeat([100, 1], count))
    assert index.within(given[:count], 1, ignore_query_point=True).neighbors_index.size == 0


def test_too_many_neighbors_are_refused():
    points = np.zeros((1_000_000, 3), np.float32)
    with pytest.raises(ValueError, match="neighbours, which is the limit"):
        ops.fixed_radius_search(points, points, 1)


def test_an_index_has_its_own_copy_of_the_points(device):
    (points,) = on(device, np.arange(200.0).reshape(-1, 2))
    index, queries = ops.NeighborIndex(points), points.copy()
    points[...] = queries[::-1]
    np.testing.assert_array_equal(index.knn(points, 1).indices.numpy()[::-1, 0], np.arange(100))
    found = index.within(queries[:2], [0, 3], sort=True)
    assert [part.tolist() for part in found] == [[0, 1, 0, 2], [0, 1, 4], []]


def test_nothing_to_search(device):
    some, none = on(device, np.ones((2, 3)), np.ones((0, 3)))
    assert ops.NeighborIndex(none).knn(some, 2).indices.tolist() == [[-1, -1]] * 2
    assert ops.NeighborIndex(some).knn(none, 2).indices.shape == (0, 2)
    assert [part.tolist() for part in ops.knn_search(none, some, 2)] == [[], [0, 0, 0], []]
    assert ops.ball_query(none[None], some[None], 1, 2).tolist() == [[[0, 0]] * 2]
    assert ops.three_nn(some[None][:0], some[None][:0])[1].shape == (0, 2, 3)


@pytest.mark.parametrize("samples", [1, 16, 40])
@pytest.mark.parametrize("radius", [0.25, 1, 9])
def test_ball_query_takes_the_first_points_inside(device, radius, samples):
    rng = np.random.default_rng(0)
    points, centres = (rng.integers(0, 16, (3, n, 3)).astype(np.float32) / 4 for n in (700, 50))
    found = ops.ball_query(*on(device, points, centres), radius, samples).numpy()
    assert found.dtype == np.int32
    for batch, rows in enumerate(found):
        for row, apart in zip(rows, pairwise(points[batch], centres[batch], "L2"), strict=True):
            inside = np.flatnonzero(apart < radius**2).tolist() or [0]
            assert row.tolist() == (inside + inside[:1] * samples)[:samples]


@pytest.mark.parametrize("count", [2, 300])
def test_three_nn(device, count):
    rng = np.random.default_rng(0)
    points, queries = (rng.random((2, n, 3), np.float32) for n in (count, 40))
    found = ops.three_nn(*on(device, queries, points))
    for batch in range(2):
        index, distances, _ = nearest(pairwise(points[batch], queries[batch], "L2"), 3)
        assert_all_equal([part[batch] for part in found], (distances, np.maximum(index, 0)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: ops.NeighborIndex(p.astype("int32")), "int32 points"),
        (lambda p: ops.NeighborIndex(p[0]), r"points of shape \[3\]"),
        (lambda p: ops.NeighborIndex(p, [0, 3, 2, 4]), "points_row_splits must"),
        (lambda p: ops.NeighborIndex(p, [0, 2, 4]).knn(p, 1), "2 batches and the queries in 1"),
        (lambda p: ops.NeighborIndex(p).knn(p, 0), "asked for 0 neighbours"),
        (lambda p: ops.NeighborIndex(p).knn(p, 2**30), "in all"),
        (lambda p: ops.NeighborIndex(p).knn(p, 1, radius=-1), "radius is -1"),
        (lambda p: ops.NeighborIndex(p).knn(p[:, :2], 1), r"expected \[count, 3\]"),
        (lambda p: ops.NeighborIndex(p).within(p, [1, 2]), "radii"),
        (lambda p: ops.knn_search(p, p, 1, metric="cosine"), "metric is 'cosine'"),
        (lambda p: ops.fixed_radius_search(p[:, :2], p[:, :2], 1, kernel_size=3), "taps need"),
        (lambda p: ops.ball_query(p, p, 1, 2), r"expected \[batches, count"),
    ],
)
def test_bad_arguments_are_named(device, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(pumice.ones((4, 3), device=device))
