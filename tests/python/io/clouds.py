"""Seeded clouds, and comparisons between them."""

import numpy as np

import pumice


def survey(count=40, seed=0):
    """Has a field of each type that every binary format holds."""
    random = np.random.default_rng(seed)
    cloud = {
        "x": np.round(random.uniform(4500000, 4500100, count), 3),
        "y": np.round(random.uniform(-50, 50, count), 3),
        "z": np.round(random.uniform(0, 9, count), 3),
    }
    for dtype in ["i1", "u1", "i2", "u2", "i4", "u4"]:
        limits = np.iinfo(dtype)
        cloud[f"as_{dtype}"] = random.integers(limits.min, limits.max, count, dtype, endpoint=True)
    cloud["as_f4"] = random.normal(size=count).astype("f4")
    cloud["as_f8"] = random.normal(size=count) * 1e-20
    return cloud


def as_records(cloud):
    return np.rec.fromarrays(list(cloud.values()), names=list(cloud)).view(np.ndarray)


def assert_same(cloud, expected, strict=True):
    assert list(cloud) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(cloud[name], values, err_msg=name, strict=strict)


def read_bytes(folder, contents, name="cloud.dat", **options):
    (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return pumice.read_cloud(folder / name, **options)
