"""Installs the build, moves the prefix, and uses it from outside the checkout."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import pumice
from command import COMMAND, SMALL_MODEL, scan
from installations import (
    build_example,
    build_with_pkg_config,
    check_self_contained,
    run,
    search_path,
)

BUILD = Path(COMMAND).parents[1]


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    if not shutil.which("cmake") or not (BUILD / "cmake_install.cmake").exists():
        pytest.skip("needs CMake and a build folder")
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session")
def example(prefix, tmp_path_factory):
    return build_example("run_model", prefix, tmp_path_factory.mktemp("project")) / "run_model"


@pytest.fixture(scope="session")
def kernels(prefix, tmp_path_factory):
    return build_example("kernel", prefix, tmp_path_factory.mktemp("project"))


@pytest.mark.large
def test_another_project_builds_a_kernel(kernels, device):
    printed = run(kernels / f"kernel_{device.partition(':')[0]}", device)
    assert printed.count("10000000 of 10000000 values") == 2


def test_another_project_runs_a_model(example, device, tmp_path):
    points = scan()
    np.save(tmp_path / "scan.npy", points)
    printed = run(example, SMALL_MODEL, tmp_path / "scan.npy", device)

    model = pumice.load(SMALL_MODEL, device=device)
    counts = np.bincount(np.asarray(model(points)).argmax(axis=1), minlength=3)
    assert printed.splitlines() == [
        f"{name}: {count}" for name, count in zip(model.class_names, counts, strict=True)
    ]


def test_a_c_project_runs_live_frames(prefix, tmp_path):
    program = build_example("live_frames", prefix, tmp_path) / "live_frames"
    scan().tofile(tmp_path / "scan.bin")
    counts = run(program, SMALL_MODEL, tmp_path / "scan.bin").splitlines()
    assert sum(int(line.split(": ")[1]) for line in counts) == len(scan())


@pytest.mark.parametrize("is_installed", [False, True])
def test_pkg_config_leads_to_the_versioned_library(prefix, is_installed, tmp_path):
    command = prefix / "bin/pumice" if is_installed else COMMAND
    assert run(build_with_pkg_config(command, tmp_path), env={}) == pumice.__version__


def test_the_target_for_c_leaves_the_language_standard_alone(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
cmake_minimum_required(VERSION 3.25)
project(older LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(pumice REQUIRED)
add_executable(older main.cpp)
target_link_libraries(older PRIVATE pumice::c)
""")
    (tmp_path / "main.cpp").write_text("""
#include <pumice/version.hpp>
static_assert(__cplusplus == 201703);
int main() { return pumice::version().empty(); }
""")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    run(tmp_path / "build/older")


def test_the_command_lists_the_same_devices(prefix):
    def devices(command):
        return [line for line in run(command, "devices").splitlines() if "libpumice" not in line]

    assert devices(prefix / "bin/pumice") == devices(COMMAND)


def test_the_command_finds_its_model_and_its_package(prefix):
    assert "vegetation" in run(prefix / "bin/pumice", "info", "aerial")
    package = Path(run(prefix / "bin/pumice", "--cmake-dir").strip())
    assert package.is_relative_to(prefix)
    assert (package / "pumice-config.cmake").exists()


def test_no_binary_looks_in_the_build_folder_or_the_working_directory(prefix):
    binaries = [prefix / "bin/pumice", *prefix.glob("lib/*.so")]
    assert len(binaries) == 1 + len(list(BUILD.glob("lib/libpumice*.so")))
    for binary in binaries:
        for folder in search_path(binary):
            assert folder.startswith(("/", "$ORIGIN"))
            assert not Path(folder).is_relative_to(BUILD)


@pytest.mark.skipif(not Path(sys.prefix, "conda-meta").exists(), reason="needs a conda environment")
def test_it_holds_the_libraries_that_came_from_conda(prefix):
    check_self_contained(prefix)
