"""Installs the wheel that PUMICE_TEST_WHEEL names in a new virtual environment, and uses it."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import pumice
from command import scan
from installations import build_example, check_self_contained, run, search_path

WHEEL = os.environ.get("PUMICE_TEST_WHEEL")
pytestmark = pytest.mark.skipif(not WHEEL, reason="run by `make test-wheel`")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel") / "an environment"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--no-compile", WHEEL, env={**os.environ, "PYTHONPATH": ""})
    return folder


@pytest.fixture(scope="module")
def package(environment):
    (folder,) = environment.glob("lib/python3.*/site-packages/pumice")
    return folder


def test_it_is_for_the_stable_abi_and_a_known_glibc():
    assert re.search(r"-cp312-abi3-manylinux_2_\d+_", WHEEL)


def test_it_holds_its_libraries_and_names_no_other_folder(package):
    check_self_contained(package)
    for binary in package.rglob("*.so"):
        assert all(folder.startswith("$ORIGIN") for folder in search_path(binary)), binary


def test_it_holds_the_type_stubs_of_the_build(package):
    def stubs(folder):
        return {file.name: file.read_text() for file in (folder / "_core").glob("*.pyi")}

    assert (package / "py.typed").exists()
    assert "class Tensor" in stubs(package)["__init__.pyi"]
    assert stubs(package) == stubs(Path(pumice.__file__).parent)


def test_the_command_and_the_module_agree_with_the_build(environment, tmp_path):
    np.save(tmp_path / "scan.npy", scan())
    clean = {"cwd": tmp_path, "env": {}}
    command = environment / "bin/pumice"
    run(command, "convert", "scan.npy", "scan.laz", **clean)
    run(command, "run", "aerial", "scan.laz", "-o", "command.npy", "--device", "cpu", **clean)
    script = """
import numpy, pumice
numpy.save("module.npy", pumice.load("aerial")(pumice.read_cloud("scan.laz")))
"""
    run(environment / "bin/python", "-c", script, **clean)

    expected = pumice.load("aerial")(pumice.read_cloud(tmp_path / "scan.laz"))
    for name in ("command.npy", "module.npy"):
        np.testing.assert_array_equal(np.load(tmp_path / name), expected)


@pytest.mark.parametrize("order", ["import pumice; {}", "{}; import pumice"])
def test_it_shares_one_openmp_runtime(environment, order):
    # PyTorch's wheels ask for the runtime by this name.
    script = order.format("import ctypes; runtime = ctypes.CDLL('libgomp.so.1')")
    script += "; runtime.omp_set_num_threads(37); print(pumice.num_threads())"
    assert run(environment / "bin/python", "-c", script, env={}) == "37\n"


def test_a_missing_sycl_runtime_is_explained(environment, package):
    if not (package / "lib/libpumice_sycl.so").exists():
        pytest.skip("the wheel has no SYCL back end")
    found = json.loads(run(environment / "bin/pumice", "devices", "--json", env={}))
    assert "'sycl' extra" in found["problems"]["sycl"]


@pytest.mark.large
def test_another_project_builds_on_it(environment, tmp_path):
    package = Path(run(environment / "bin/pumice", "--cmake-dir").strip())
    program = build_example("run_model", package, tmp_path / "project") / "run_model"
    np.save(tmp_path / "scan.npy", scan())
    printed = run(program, "aerial", tmp_path / "scan.npy", "cpu", env={})
    assert sum(int(line.split()[-1]) for line in printed.splitlines()) == len(scan())
