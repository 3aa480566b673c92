"""Builds and runs programs on pumice.h, as a robot's would be."""

import shutil
import subprocess
from pathlib import Path

import pytest

from command import COMMAND, ROOT

LIBRARIES = Path(COMMAND).parents[1] / "lib"
STANDARDS = {"c99": ["cc", "-x", "c"], "c++17": ["c++", "-x", "c++"]}


def build(source, standard, folder):
    compiler = STANDARDS[standard]
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    strict = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-pthread"]
    linking = [f"-L{LIBRARIES}", "-lpumice", f"-Wl,-rpath,{LIBRARIES},--allow-shlib-undefined"]
    words = [*compiler, *strict, f"-I{ROOT}/include", ROOT / source, "-o", folder / "program"]
    subprocess.run([*words, *linking], check=True)
    return folder / "program"


def run_frames(program, model, device, points, folder):
    """What the program printed, and the bytes that both of its threads got."""
    points.tofile(folder / "scan.bin")
    words = [program, model, device, "scan.bin"]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    found = (folder / "22.out").read_bytes()
    assert found == (folder / "26.out").read_bytes()
    return result.stdout.splitlines(), found
