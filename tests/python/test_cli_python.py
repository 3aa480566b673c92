"""`python -m pumice`, and the commands that are written in Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from command import COMMAND, SMALL_MODEL, call, succeed

ENTRIES = {"import": "pumice.models._import", "train": "pumice._training"}


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("arguments", [["info", SMALL_MODEL, "--json"], ["info", "absent"], []])
def test_the_module_is_the_command(arguments):
    found, expected = python("-m", "pumice", *arguments), call(*arguments)
    for part in ("returncode", "stdout", "stderr"):
        assert getattr(found, part) == getattr(expected, part)


def run_with(name, modules):
    script = f"""
import runpy, sys, types
entry = types.SimpleNamespace(main=lambda arguments: print(arguments) or 7, __spec__=True)
sys.modules.update({modules})
runpy.run_module("pumice", run_name="__main__")
"""
    return python("-c", script, name, "a b", "-o", "--help")


@pytest.mark.parametrize("name", ENTRIES)
def test_a_python_command_gets_its_arguments_and_gives_the_status(name):
    assert f"\n  {name} " in succeed("--help").stdout
    result = run_with(name, f"{{'torch': entry, '{ENTRIES[name]}': entry}}")
    assert (result.returncode, result.stdout) == (7, "['a b', '-o', '--help']\n")


@pytest.mark.parametrize("name", ENTRIES)
def test_without_pytorch_it_says_so(name):
    result = run_with(name, "{'torch': None}")
    assert result.returncode == 1
    assert result.stderr.startswith(f"pumice: error: '{name}' needs PyTorch")


@pytest.mark.parametrize("name", ENTRIES)
def test_without_the_package_the_program_says_what_to_type(name, tmp_path):
    (tmp_path / "bin").mkdir()
    program = shutil.copy(COMMAND, tmp_path / "bin")
    os.symlink(Path(COMMAND).parents[1] / "lib", tmp_path / "lib")
    result = subprocess.run([program, name, "--help"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "needs Pumice's Python package and PyTorch" in result.stderr
    assert f"'python -m pumice {name} ...'" in result.stderr
