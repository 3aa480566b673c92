"""What a process loads, and how it survives what goes wrong around it."""

import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pumice
from command import COMMAND, SMALL_MODEL, scan, succeed

LIBRARIES = Path(COMMAND).parents[1] / "lib"


def mentions_a_device_library(text):
    return any(name in text for name in ["libpumice_cuda", "libpumice_sycl", "libcuda.so"])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pickled_model_runs_in_a_child(method):
    model, points = pumice.load(SMALL_MODEL), scan(20_000)
    expected = model(points)
    with multiprocessing.get_context(method).Pool(1) as pool:
        scores = pool.apply_async(model, [points]).get(timeout=120)
    np.testing.assert_array_equal(scores, expected)


def test_cpu_work_in_python_loads_no_device_library():
    script = """
import pickle, sys, pumice
model, points = pickle.load(sys.stdin.buffer)
scores = pumice.asarray(model(points))
pumice.linalg.svd(scores.T @ scores)
pumice.ops.fixed_radius_search(points[:, :3], points[:, :3], 0.1)
print(open("/proc/self/maps").read())
"""
    given = pickle.dumps((pumice.load(SMALL_MODEL), scan()))
    mapped = subprocess.check_output([sys.executable, "-c", script], input=given).decode()
    assert "libpumice.so" in mapped
    assert not mentions_a_device_library(mapped)


@pytest.mark.parametrize("model", [SMALL_MODEL, "aerial"], ids=["small", "aerial"])
def test_the_command_on_the_cpu_loads_no_device_library_and_no_blas(model, tmp_path):
    np.save(tmp_path / "cloud.npy", scan())
    words = ["run", model, "cloud.npy", "-o", "out.ply", "--device", "cpu"]
    loaded = succeed(*words, cwd=tmp_path, env={**os.environ, "LD_DEBUG": "files"}).stderr
    assert "libpumice.so" in loaded
    assert not mentions_a_device_library(loaded)
    assert "blas.so" not in loaded


def test_blas_loads_with_the_first_large_product():
    script = """
import pumice
def has_blas(): return "libpumice_blas" in open("/proc/self/maps").read()
a = pumice.ones((64, 64))
print(has_blas(), float((a @ a)[0, 0]), has_blas())
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False 64.0 True\n"


def test_a_missing_blas_is_an_error_even_in_a_parallel_batch(tmp_path):
    for library in LIBRARIES.glob("libpumice.so*"):
        (tmp_path / library.name).symlink_to(library)
    script = """
import pumice
pumice.set_num_threads(2)
a = pumice.ones((4096, 16, 16))
try:
    a @ a
except RuntimeError as error:
    print(error)
"""
    folders = filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")])
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(folders)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "needs OpenBLAS" in printed
    assert "libpumice_blas.so" in printed


def test_devices_are_listed_beside_a_broken_and_a_foreign_plug_in(tmp_path):
    for library in LIBRARIES.glob("libpumice.so*"):
        (tmp_path / library.name).symlink_to(library)
    (tmp_path / "libpumice_cuda.so").write_text("not a library")
    shutil.copy(LIBRARIES / "libpumice.so", tmp_path / "libpumice_sycl.so")
    # Plug-ins are sought beside the core library, as the loader names it.
    environment = {**os.environ, "LD_PRELOAD": str(tmp_path / "libpumice.so")}
    found = json.loads(succeed("devices", "--json", env=environment).stdout)
    assert [entry["name"] for entry in found["devices"]] == [found["default"]] == ["cpu"]
    assert "did not load" in found["problems"]["cuda"]
    assert "another version" in found["problems"]["sycl"]


def test_a_small_call_works_after_a_failed_allocation(device):
    model = pumice.load(SMALL_MODEL, device)
    expected = model(scan())
    with pytest.raises(MemoryError, match=f"out of memory on {device}"):
        pumice.empty(2**50, "uint8", device=device)
    np.testing.assert_array_equal(model(scan()), expected)
