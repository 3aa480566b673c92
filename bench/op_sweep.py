"""Many tensor ops, dtypes and sizes on the CPU, beside the faster of NumPy and PyTorch."""

import functools
import statistics
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import torch
from timing import heading, row, settled_times

import pumice

FLOATS = "float32", "float64"
INTEGERS = "int32", "int64", "uint8"
SIDES = 16, 256, 1024
# Differences below this are within the noise of so few runs.
LOST = 0.8

# Each takes a library and the operands that `operands` describes.
Op: TypeAlias = Callable[[Any, Any], Any]
ON_FLOATS: dict[str, Op] = {
    "a / b": lambda x, t: t.a / t.b,
    "a ** 3": lambda x, t: t.a**3,
    "a ** 0.5": lambda x, t: t.a**0.5,
    "a ** b": lambda x, t: t.a**t.b,
    "exp(a)": lambda x, t: x.exp(t.a),
    "log(a)": lambda x, t: x.log(t.a),
    "sin(a)": lambda x, t: x.sin(t.a),
    "floor(a)": lambda x, t: x.floor(t.a),
    "a * mask": lambda x, t: t.a * t.mask,
    "p * p[:, :1]": lambda x, t: t.p * t.p[:, :1],
    "p[:, 0] + p[:, 1]": lambda x, t: t.p[:, 0] + t.p[:, 1],
    "a.T + b.T": lambda x, t: t.a.T + t.b.T,
    "mean(a, 0)": lambda x, t: t.a.mean(0),
    "mean(p, 1)": lambda x, t: t.p.mean(1),
    "sum(a[:, 1:], 0)": lambda x, t: t.a[:, 1:].sum(0),
    "cumsum(a, 0)": lambda x, t: t.a.cumsum(0),
    "cumsum(a, 1)": lambda x, t: t.a.cumsum(1),
    "concatenate": lambda x, t: x.concatenate([t.a, t.b], 1),
    "p @ m": lambda x, t: t.p @ t.m,
    "p.T @ p": lambda x, t: t.p.T @ t.p,
    "a @ b[0]": lambda x, t: t.a @ t.b[0],
    "q @ q": lambda x, t: t.q @ t.q,
    "dot": lambda x, t: t.a.reshape(-1) @ t.b.reshape(-1),
}
ON_ALL: dict[str, Op] = {
    "a + b": lambda x, t: t.a + t.b,
    "a * 2": lambda x, t: t.a * 2,
    "a < b": lambda x, t: t.a < t.b,
    "a // 7": lambda x, t: t.a // 7,
    "a % b": lambda x, t: t.a % t.b,
    "a + b[0]": lambda x, t: t.a + t.b[0],
    "a + b[:, :1]": lambda x, t: t.a + t.b[:, :1],
    "p + m[0]": lambda x, t: t.p + t.m[0],
    "maximum": lambda x, t: x.maximum(t.a, t.b),
    "clip": lambda x, t: x.clip(t.a, 2, 3),
    "where": lambda x, t: x.where(t.mask, t.a, t.b),
    "sum(a)": lambda x, t: t.a.sum(),
    "sum(a, 0)": lambda x, t: t.a.sum(0),
    "sum(c, 1)": lambda x, t: t.c.sum(1),
    "max(a)": lambda x, t: t.a.max(),
    "max(c, 1)": lambda x, t: t.c.amax(1) if x is torch else t.c.max(1),
    "argmax(a)": lambda x, t: t.a.argmax(),
    "argmax(a, 1)": lambda x, t: t.a.argmax(1),
}


def operands(side: int, dtype: str) -> dict[str, torch.Tensor]:
    """Matrices a, b and mask, points p, a cube c and 4 x 4 matrices q of one size; m is 3 x 3."""
    torch.manual_seed(0)
    size, high = side * side, 4 if dtype in FLOATS else 100
    shapes = {"a": (side, side), "b": (side, side), "p": (size // 3, 3), "m": (3, 3)}
    shapes |= {"c": (side // 4, 16, side // 4), "q": (size // 16, 4, 4)}
    kind = getattr(torch, dtype)
    tensors = {
        name: torch.empty(shape).uniform_(1, high).to(kind) for name, shape in shapes.items()
    }
    return tensors | {"mask": torch.rand(side, side) < 0.5}


def speed_ratios(side: int, dtype: str) -> dict[str, float]:
    given = operands(side, dtype)
    libraries = {pumice: pumice.from_dlpack, torch: torch.asarray, np: np.asarray}
    views = {
        library: SimpleNamespace(**{name: view(tensor) for name, tensor in given.items()})
        for library, view in libraries.items()
    }
    ratios = {}
    for name, op in (ON_ALL | ON_FLOATS if dtype in FLOATS else ON_ALL).items():
        calls = [functools.partial(op, *arguments) for arguments in views.items()]
        if not np.allclose(calls[0]().numpy(), calls[2](), rtol=1e-3):
            raise SystemExit(f"Pumice differs from NumPy in {name} of {dtype}")
        ours, *others = settled_times(calls, 5, max(1, 20_000 // side**2))
        ratios[name] = min(others) / ours
    return ratios


def compare() -> None:
    columns = "Elements", "Cases", "Geometric mean", "No slower", f"Below {LOST}, at worst"
    heading("A sweep of ops: our speed over the faster peer's", *columns)
    for side in SIDES:
        found = [pair for dtype in FLOATS + INTEGERS for pair in speed_ratios(side, dtype).items()]
        ratios = [ratio for _, ratio in found]
        worst = dict(sorted(found, key=lambda pair: -pair[1]))
        lost = [f"`{name}` {ratio:.2f}" for name, ratio in worst.items() if ratio < LOST]
        wins = sum(ratio >= 1 for ratio in ratios)
        row(side * side, len(ratios), statistics.geometric_mean(ratios), wins, ", ".join(lost))
