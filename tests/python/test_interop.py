"""Runs the programs of tests/interop, which mix their own streams and events with Pumice's."""

import subprocess
from pathlib import Path

import pytest

from command import COMMAND


def test_a_callers_events_order_our_work_without_waiting(device):
    program = Path(COMMAND).with_name(f"interop_{device.partition(':')[0]}")
    if not program.exists():
        pytest.skip("for CUDA and SYCL devices, after `make test` has built the program")
    result = subprocess.run([program, device], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
