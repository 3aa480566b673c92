"""The command says why it chose the CPU, if the machine has a GPU."""

import json
import os
from pathlib import Path

import pytest

import pumice
from command import SMALL_MODEL, compile_library, scan, succeed

RUN = ["run", SMALL_MODEL, "in.bin", "-o", "out.npy"]
BENCH = ["bench", SMALL_MODEL, "in.bin", "--runs", 1]
# The results of the driver's cuInit.
NO_DEVICE, DRIVER_MISMATCH = 100, 803


@pytest.fixture(autouse=True)
def machine_without_a_gpu(tmp_path, monkeypatch):
    vendors = {path.read_text().strip() for path in Path("/sys/bus/pci/devices").glob("*/vendor")}
    if pumice.best_device() != "cpu" or "0x10de" in vendors:
        pytest.skip("this machine has a GPU")
    monkeypatch.chdir(tmp_path)
    scan().tofile("in.bin")


def warnings_with_driver(status, *words):
    driver = compile_library("libcuda.so.1", f"int cuInit(unsigned flags) {{ return {status}; }}")
    path = os.pathsep.join([str(driver.parent), os.environ.get("LD_LIBRARY_PATH", "")])
    environment = os.environ | {"LD_LIBRARY_PATH": path}
    warnings = json.loads(succeed(*words, "--json", env=environment).stdout)["warnings"]
    problems = json.loads(succeed("devices", "--json", env=environment).stdout)["problems"]
    return [line for line in warnings if "NVIDIA GPU" in line], problems["cuda"]


@pytest.mark.parametrize("words", [RUN, BENCH])
def test_a_driver_that_does_not_start(words):
    (warning,), problem = warnings_with_driver(DRIVER_MISMATCH, *words)
    assert warning.startswith("running on the CPU") and problem in warning
    assert warnings_with_driver(DRIVER_MISMATCH, *words, "--device", "cpu")[0] == []


def test_a_driver_without_a_gpu():
    assert warnings_with_driver(NO_DEVICE, *RUN)[0] == []
