"""Installs each wheel in the folder PUMICE_TEST_WHEELS in a new environment, and uses it."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import pumice
from command import scan
from installations import (
    build_example,
    build_with_pkg_config,
    check_self_contained,
    run,
    search_path,
)

FOLDER = os.environ.get("PUMICE_TEST_WHEELS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="run by `make test-wheel`")


def python_of(wheel):
    """The version in a wheel's name, as "3.10"."""
    return "3." + re.search(r"-cp3(\d+)-", wheel.name)[1]


@pytest.fixture(scope="module", params=sorted(Path(FOLDER or "dist").glob("*.whl")), ids=python_of)
def wheel(request):
    return request.param.absolute()


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel") / "an environment"
    # `make wheel` keeps the Python that built each one.
    python = Path(sys.prefix, f"python{python_of(wheel)}/bin/python")
    run(python, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    oldest = ["numpy==1.24.*"] if python_of(wheel) == "3.10" else []
    run(*pip, "install", "--no-compile", wheel, *oldest, env={**os.environ, "PYTHONPATH": ""})
    return folder


@pytest.fixture(scope="module")
def package(environment):
    (folder,) = environment.glob("lib/python3.??/site-packages/pumice")
    return folder


def test_it_is_for_the_stable_abi_if_there_is_one_and_a_known_glibc(wheel):
    assert re.search(r"-(cp310-cp310|cp311-cp311|cp312-abi3)-manylinux_2_\d+_", wheel.name)


def test_it_holds_its_libraries_and_names_no_other_folder(package):
    check_self_contained(package)
    linker_script = package / "lib/libpumice.so"
    for binary in set(package.rglob("*.so*")) - {linker_script}:
        assert all(folder.startswith("$ORIGIN") for folder in search_path(binary)), binary


def test_it_holds_the_type_stubs_of_the_build(wheel, package):
    def stubs(folder):
        return {file.name: file.read_text() for file in (folder / "_core").glob("*.pyi")}

    assert (package / "py.typed").exists()
    assert "class Tensor" in stubs(package)["__init__.pyi"]
    built = stubs(Path(pumice.__file__).parent)
    assert stubs(package).keys() == built.keys()
    # An older Python spells some types differently.
    if "abi3" in wheel.name:
        assert stubs(package) == built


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


def test_its_own_blas_multiplies(environment):
    script = "import pumice; a = pumice.ones((64, 64)); print(float((a @ a).sum()))"
    assert run(environment / "bin/python", "-c", script, env={}) == f"{64.0**3}\n"


def test_pkg_config_leads_to_the_versioned_library(environment, tmp_path):
    program = build_with_pkg_config(environment / "bin/pumice", tmp_path)
    assert run(program, env={}) == pumice.__version__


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
