"""Finds what record.py stored for each release, and compares results with it."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest

RECORDINGS = Path(__file__).with_name("recorded")
# As a share of an array's largest value, or of 1 if that is more. It leaves room for float32 sums
# in another order, and for no other change.
TOLERANCE = 2e-5


def files_like(pattern):
    """A test case for each matching file of each release."""
    paths = sorted(RECORDINGS.glob(f"*/{pattern}"))
    assert paths, f"no release has a file like {pattern}"
    return [pytest.param(path, id=f"{path.parent.name}-{path.stem}") for path in paths]


def entries_of(name):
    """A test case for each key, with its value, in each release's JSON file of this name."""
    return [
        pytest.param(key, value, id=f"{case.values[0].parent.name}-{key}")
        for case in files_like(name)
        for key, value in json.loads(case.values[0].read_text()).items()
    ]


def seeded(name):
    """NumPy promises that RandomState, unlike its newer generators, never changes its numbers."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def voxel_indices(extent, rows):
    """Distinct voxels of two batches, in no order."""
    cells = seeded("indices").permutation(2 * np.prod(extent))[:rows]
    return np.stack(np.unravel_index(cells, (2, *extent)), 1).astype(np.int32)


def assert_as_recorded(results, path):
    with np.load(path) as recorded:
        assert sorted(results) == sorted(recorded)
        for name, expected in recorded.items():
            is_float = expected.dtype.kind == "f"
            bound = TOLERANCE * np.nanmax(np.abs(expected), initial=1) if is_float else 0
            np.testing.assert_allclose(results[name], expected, 0, bound, err_msg=name, strict=True)


def assert_includes(current, released, place="the result"):
    """Like `==`, except that a dict at any depth may have gained keys."""
    if isinstance(released, dict):
        assert released.keys() <= current.keys(), (
            f"{place} lacks {released.keys() - current.keys()}"
        )
        for key, value in released.items():
            assert_includes(current[key], value, f"{place}[{key!r}]")
    elif isinstance(released, list):
        assert isinstance(current, list) and len(current) == len(released), place
        for item, value in zip(current, released, strict=True):
            assert_includes(item, value, place)
    else:
        assert current == released, place
