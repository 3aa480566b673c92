"""Signals and forks in the middle of a call."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import pumice
from command import SMALL_MODEL, scan


class Stop(Exception):
    pass


@contextmanager
def stopped_inside_the_library():
    """Raises from a signal handler, but only once that has run several times in a row on one
    Python instruction. That cannot happen unless a single native call lets it."""
    places = []

    def handle(_number, frame):
        places.append((frame.f_code, frame.f_lasti))
        if places[-3:] == [places[-1]] * 3:
            raise Stop

    earlier = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(Stop):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


@pytest.fixture(params=[1, 2])
def threads(request, set_threads):
    set_threads(request.param)


def wide_scan(count):
    return scan(count) * np.float32([20, 20, 20, 1])


def test_a_model_stops_and_then_still_runs(threads):
    model = pumice.load(pumice._core.model.Model.minkunet(0).to_bytes())
    expected = model(scan(100))
    with stopped_inside_the_library():
        model(wide_scan(200_000))
    np.testing.assert_array_equal(model(scan(100)), expected)


def test_one_long_kernel_stops(threads):
    points = np.random.default_rng(0).random((150_000, 24))
    with stopped_inside_the_library():
        # In so many dimensions, every point is a candidate.
        pumice.ops.knn_search(points, points, 1)


def test_a_vast_product_stops(threads):
    a = pumice.ones((20_000, 4000), "float32")
    with stopped_inside_the_library():
        a @ a[:4000].T


def test_a_product_in_bands_matches_numpy():
    random = np.random.default_rng(0)
    a, b = random.random((2600, 3000), np.float32), random.random((3000, 3000), np.float32)
    rows = [0, 2221, 2222, 2599]
    for left in (pumice.asarray(a), pumice.asarray(a.T.copy()).T):
        np.testing.assert_allclose((left @ pumice.asarray(b)).numpy()[rows], a[rows] @ b, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"max_memory": "1GB"}])
def test_a_stopped_run_replaces_no_output(tmp_path, options):
    model = pumice.load(pumice._core.model.Model.minkunet(0).to_bytes())
    np.save(tmp_path / "in.npy", wide_scan(100_000))
    (tmp_path / "out.ply").write_text("earlier")
    with stopped_inside_the_library():
        model.run_file(tmp_path / "in.npy", tmp_path / "out.ply", **options)
    assert (tmp_path / "out.ply").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["in.npy", "out.ply"]


def test_text_files_stop(tmp_path):
    points, path = np.random.default_rng(0).random((3_000_000, 3)), tmp_path / "cloud.csv"
    with stopped_inside_the_library():
        pumice.write_cloud(path, points)
    assert not path.exists()
    path.write_bytes(b"0.123456789,0.234567891,0.345678912\n" * 8_000_000)
    with stopped_inside_the_library():
        pumice.read_cloud(path)


def test_a_child_finds_no_lock_held():
    """Another thread is packing the filters and building the maps when the process forks."""
    script = """
import os, signal, sys, threading, time, numpy as np, pumice
points = np.random.default_rng(0).random((2000, 4)) * 4
expected = pumice.load(sys.argv[1])(points)
for attempt in range(60):
    model = pumice.load(sys.argv[1])
    thread = threading.Thread(target=model, args=[points])
    thread.start()
    time.sleep(attempt * 1e-4)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(not np.array_equal(model(points), expected))
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
"""
    for model in (SMALL_MODEL, "aerial"):
        subprocess.run([sys.executable, "-W", "ignore", "-c", script, model], check=True)
