"""The point ops against Open3D's own, on a real scan. Open3D needs a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest


def test_results_match(device, test_data):
    script = Path(__file__).parents[3] / "bench/point_ops.py"
    if device != "cpu":
        pytest.skip("the other tests hold every device to the same references")
    command = [sys.executable, script, test_data / "scans/kitti_000000.bin", "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(f"Open3D does not load: {done.stdout}")
    assert done.returncode == 0, done.stdout + done.stderr
