"""Threads compress the chunks of a LAZ file apart."""

import numpy as np
import pytest

import pumice

laspy = pytest.importorskip("laspy")


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("count", [50_000, 150_001])
def test_any_number_of_threads_writes_the_same_file(tmp_path, set_threads, point_format, count):
    random = np.random.default_rng(0)
    las = laspy.create(point_format=point_format)
    las.x, las.y, las.z = random.normal(0, 0.3, (3, count)).cumsum(axis=1)
    las.intensity, las.gps_time = random.integers(0, 999, count), np.arange(count) / 1e5
    las.write(tmp_path / "in.laz")
    files = set()
    for threads in 1, 2, 5:
        set_threads(threads)
        pumice.write_cloud(tmp_path / "out.laz", pumice.read_cloud(tmp_path / "in.laz"))
        files.add((tmp_path / "out.laz").read_bytes())
    assert len(files) == 1
    assert laspy.read(tmp_path / "out.laz").points.array.tobytes() == las.points.array.tobytes()
