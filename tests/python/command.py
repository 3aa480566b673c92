"""Runs the `pumice` command, and makes small inputs for it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
COMMAND = os.path.abspath(os.environ.get("PUMICE_COMMAND", ROOT / "build/bin/pumice"))
# Reads intensity, and tells ground, tree and roof apart at random.
SMALL_MODEL = ROOT / "tests/python/network/version_1.safetensors"


def call(*arguments, **options):
    words = [COMMAND, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def succeed(*arguments, **options):
    result = call(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def report(*arguments):
    return json.loads(succeed(*arguments, "--json").stdout)


def refuse(*arguments, **options):
    """The one line that a failure prints."""
    result = call(*arguments, **options)
    assert result.returncode in (1, 2), result
    assert result.stdout == ""
    assert result.stderr.startswith("pumice: error: ")
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def compile_library(name, source):
    """A shared library in the working folder, to stand in for one of the system's."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    words = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", name]
    subprocess.run(words, input=source, text=True, check=True)
    return Path(name).absolute()


def scan(count=500, seed=0):
    """float32 rows of x, y, z and intensity."""
    random = np.random.default_rng(seed)
    return random.uniform([-3, -2, 0, 0], [3, 2, 0.5, 1], (count, 4)).astype(np.float32)
