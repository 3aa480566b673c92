"""What a build from source chooses for a machine, whose tools are stood in for."""

import os
import shutil

import pytest

from command import ROOT
from installations import run


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Puts a program with the given shell commands first on the path."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def add(name, commands):
        (folder / name).write_text(f"#!/bin/sh\n{commands}\n")
        (folder / name).chmod(0o755)

    return add


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ("NVIDIA-SMI has failed with status 9.1", "80;90a-real"),
        ("6.1", "80;90a-real"),
        ("7.5", "75-real"),
        ("9.0\n8.6\n8.6", "86-real;90a-real"),
        ("12.0", "100-virtual"),
    ],
)
def test_cuda_is_compiled_for_the_gpus_that_are_there(machine, listing, expected, tmp_path):
    machine("nvidia-smi", f"echo '{listing}'")
    machine("nvcc", "printf 'sm_%s\\n' 50 100 75 80 86 90")
    (tmp_path / "choose.cmake").write_text(f"""
cmake_minimum_required(VERSION 3.25)
include([[{ROOT}/cmake/gpus.cmake]])
pumice_choose_architectures(chosen nvcc)
message(STATUS "${{chosen}}")
""")
    assert run("cmake", "-P", tmp_path / "choose.cmake").splitlines()[-1] == f"-- {expected}"


def fetched(machine, folder, processor, *groups):
    """The list that the conda tool is given."""
    machine("uname", f"echo {processor}")
    machine("micromamba", 'for last; do :; done; cat "$last"')
    python = folder / "env/bin/python"
    (folder / "env/conda-meta").mkdir(parents=True, exist_ok=True)
    python.parent.mkdir(exist_ok=True)
    if not python.exists():
        python.symlink_to(shutil.which("echo"))
    return run(
        "sh", ROOT / "tools/environment.sh", folder / "env", ROOT / "environment.yml", *groups
    )


def test_the_demo_fetches_little_and_a_later_build_the_rest(machine, tmp_path):
    demo = fetched(machine, tmp_path, "x86_64", "Build", "Libraries", "Python")
    assert "libhwy" in demo
    later = fetched(machine, tmp_path, "x86_64")
    for package in ("dpcpp", "pytorch", "spconv", "open3d"):
        assert package not in demo
        assert package in later


def test_an_arm_machine_fetches_nothing_that_is_for_x86_alone(machine, tmp_path):
    listing = fetched(machine, tmp_path, "aarch64")
    assert "pytorch" in listing
    assert [name for name in ("dpcpp", "spconv", "open3d") if name in listing] == []
