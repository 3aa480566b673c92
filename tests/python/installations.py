"""What the tests of a CMake installation and of a wheel share."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import pumice
from command import ROOT

SONAME = "libpumice.so." + pumice.__version__.rpartition(".")[0]

# What every Linux with a C++ program on it has.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+)\.so")
# The package that each bundled library's licence is filed under.
PACKAGES = {
    "libgfortran": "libgfortran5",
    "liblaszip": "laszip",
    "libpng16": "libpng",
    "libquadmath": "libgcc",
    "libz": "libzlib",
}


def run(*words, **options):
    words = list(map(str, words))
    result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_example(name, prefix, folder):
    shutil.copytree(ROOT / "examples" / name, folder, dirs_exist_ok=True)
    run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder / "build")
    return folder / "build"


def build_with_pkg_config(command, folder):
    """A program that prints Pumice's version, built with the flags that `command` leads to."""
    if not shutil.which("pkg-config"):
        pytest.skip("needs pkg-config")
    environment = {**os.environ, "PKG_CONFIG_PATH": run(command, "--pkg-config-dir").strip()}
    run("pkg-config", f"--exact-version={pumice.__version__}", "pumice", env=environment)
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "pumice", env=environment))
    (folder / "main.cpp").write_text("""
#include <iostream>
#include <pumice/version.hpp>
int main() { std::cout << pumice::version(); }
""")
    run("c++", "-std=c++20", folder / "main.cpp", *flags, "-o", folder / "main")
    assert f"[{SONAME}]" in run("readelf", "-d", folder / "main")
    return folder / "main"


def search_path(binary):
    (line,) = (x for x in run("readelf", "-d", binary).splitlines() if "PATH)" in x)
    return line.partition("[")[2].removesuffix("]").split(":")


def check_self_contained(prefix):
    """Each library that Pumice loads is the system's, or is in `prefix` with its licence."""
    listing = run("ldd", prefix / "bin/pumice", prefix / "lib/libpumice_blas.so")
    loaded = dict(re.findall(r"(\S+) => (.*?)(?: \(0x.*)?\n", listing))
    assert Path(loaded.pop(SONAME)).is_relative_to(prefix)
    bundled = {name: path for name, path in loaded.items() if not SYSTEM_LIBRARY.match(name)}
    assert sorted(bundled) == sorted(path.name for path in prefix.glob("lib/pumice/*"))
    for name, path in bundled.items():
        assert Path(path).is_relative_to(prefix)
        assert search_path(path) == ["$ORIGIN"]
        library = re.split(r"[-.]", name)[0]
        assert any(
            (prefix / "share/doc/pumice/licenses" / PACKAGES.get(library, library)).iterdir()
        )
    for binary in ("bin/pumice", f"lib/{SONAME}", "lib/libpumice_blas.so"):
        assert all(folder.startswith("$ORIGIN") for folder in search_path(prefix / binary))
