"""Programs on pumice.h get the command's results."""

import subprocess

import numpy as np
import pytest

import pumice
from c_programs import STANDARDS, build, run_frames
from command import SMALL_MODEL, scan, succeed


@pytest.fixture(scope="module", params=STANDARDS)
def packed_frames(request, tmp_path_factory):
    return build("tests/interop/packed_frames.c", request.param, tmp_path_factory.mktemp("c"))


def test_two_threads_get_the_commands_classes(packed_frames, device, tmp_path):
    points = scan(2000)
    points[7, 1] = np.nan
    lines, found = run_frames(packed_frames, SMALL_MODEL, device, points, tmp_path)
    succeed("run", SMALL_MODEL, "scan.bin", "-o", "scores.npy", "--device", device, cwd=tmp_path)
    expected = np.load(tmp_path / "scores.npy").argmax(axis=1)
    expected[7] = -1
    assert len(set(expected)) > 2
    np.testing.assert_array_equal(np.frombuffer(found, np.int32), expected)
    assert lines[0] == f"{pumice.__version__}, 3 scores, 3 classes, 1 fields, ground"
    assert lines.count("error: the field 'ring' has the datatype 0; expected 1 to 10") == 2


def test_the_example_counts_each_class(tmp_path):
    program = build("examples/live_frames/main.c", "c99", tmp_path)
    scan().tofile(tmp_path / "scan.bin")
    printed = subprocess.check_output([program, SMALL_MODEL, tmp_path / "scan.bin"], text=True)
    model = pumice.load(SMALL_MODEL, device=pumice.best_device())
    counts = np.bincount(model.classify(scan()), minlength=3)
    assert printed.splitlines() == list(map("{}: {}".format, model.class_names, counts))
