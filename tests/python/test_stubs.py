"""The type stubs that the build generates, as a type checker sees them in a user's program."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import pumice
from pumice._core import elementwise

PACKAGE = Path(pumice.__file__).parent

PROGRAM = """
from typing import Any

import numpy as np
from typing_extensions import assert_type

import pumice
from pumice import Tensor

a = pumice.ones((2, 3))
assert_type(a.shape, tuple[int, ...])
assert_type(a.dtype, np.dtype[Any])
assert_type(a.device, str)
assert_type(a.astype("float32").to("cpu")[0], Tensor)
assert_type(-(2 * a + np.ones(3)) @ a.T, Tensor)
assert_type(a == a, Tensor)
assert_type(a.sum(0, keepdims=True), Tensor)
assert_type(pumice.add(a, [1, 2, 3], out=a), Tensor)
assert_type(pumice.where(a > 0, a, 0), Tensor)
assert_type(pumice.isclose(a, 1, rtol=0.1), Tensor)
assert_type(pumice.clip(a, max=1), Tensor)
assert_type(pumice.devices(), list[str])
assert_type(pumice.__version__, str)
with pumice.Stream("cpu") as stream:
    assert_type(stream, pumice.Stream)

# In strict mode, each of these is an error unless the line has the named mistake.
pumice.add(a, object())  # type: ignore[arg-type]
pumice.sqrt(a, out=[0.0])  # type: ignore[arg-type]
pumice.sqrt(a, a, a)  # type: ignore[call-arg]
a + object()  # type: ignore[operator]
a[0] = object()  # type: ignore[assignment]
a.astype(1.5)  # type: ignore[arg-type]
"""


def test_the_stub_lists_each_member_of_tensor():
    stub = ast.parse((PACKAGE / "_core/__init__.pyi").read_text())
    (tensor,) = [node for node in stub.body if isinstance(node, ast.ClassDef)]
    listed = {node.name for node in tensor.body if isinstance(node, ast.FunctionDef)}
    # Python and NumPy read these by themselves.
    implicit = {"__array_priority__", "__copy__", "__module__", "__weakref__", *dir(object)}
    assert listed - implicit == set(vars(pumice.Tensor)) - implicit


def test_a_users_program_gets_precise_types(tmp_path):
    pytest.importorskip("mypy")
    ops = [name for name in dir(elementwise) if not name.startswith("_")]
    (tmp_path / "program.py").write_text(PROGRAM + f"from pumice import {', '.join(ops)}\n")
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(PACKAGE.parent)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
