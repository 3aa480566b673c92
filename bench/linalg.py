"""Linear algebra beside NumPy on the CPU and PyTorch on the same device, in milliseconds.

A star marks a time that was scaled up from part of a batch.
"""

import argparse
import functools
import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from timing import heading, require_close, row, wall_times

import pumice

MILLION = 1_000_000
# A peer that would take longer than this over a batch is timed on a twentieth of it.
PATIENCE_MS = 200
SAMPLE = 20
POINTS = [(MILLION, 3), (4096, 256), (1024, 4096)]
SQUARES = [(MILLION, 3, 3), (100_000, 6, 6), (2000, 32, 32), (512, 512)]

# Each takes a library's `linalg` and one operand. It returns a result that has no choice of signs.
Op: TypeAlias = Callable[[Any, Any], Any]
CASES: dict[str, tuple[Op, list[tuple[int, ...]]]] = {
    "eigh": (lambda x, a: x.eigh(a)[0], SQUARES),
    "eigvalsh": (lambda x, a: x.eigvalsh(a), SQUARES),
    "cholesky": (lambda x, a: x.cholesky(a), SQUARES),
    "qr": (lambda x, a: x.qr(a)[1], [*SQUARES, (MILLION, 3)]),
    "slogdet": (lambda x, a: x.slogdet(a)[1], SQUARES),
    "inv": (lambda x, a: x.inv(a), SQUARES),
    "svdvals": (lambda x, a: x.svdvals(a), SQUARES),
    "pinv": (lambda x, a: x.pinv(a), SQUARES),
    "cross": (lambda x, a: x.cross(a[1:], a[:-1]), POINTS[:1]),
    "vecdot": (lambda x, a: x.vecdot(a[1:], a[:-1]), POINTS),
    "vector_norm": (lambda x, a: x.vector_norm(a, axis=-1), POINTS),
}


@functools.cache
def operand(shape: tuple[int, ...], dtype: str) -> Any:
    """Square matrices are covariances."""
    a = np.random.default_rng(0).normal(size=shape).astype(dtype)
    return a @ a.mT / shape[-1] + np.eye(shape[-1], dtype=dtype) if shape[-1] == shape[-2] else a


def milliseconds(op: Op, library: Any, a: Any, device: str, runs: int) -> float:
    # Each library's threads spin for a while after its call, so they do not take turns.
    return wall_times({"op": lambda: op(library.linalg, a)}, device, runs)[0] / 1000


def peer_time(op: Op, library: Any, a: Any, device: str, runs: int) -> tuple[float, str]:
    """The time, and a star if it was scaled up from a sample."""
    try:
        if a.ndim == 3:
            estimate = SAMPLE * milliseconds(op, library, a[: len(a) // SAMPLE], device, runs)
            if estimate > PATIENCE_MS:
                return estimate, "*"
        return milliseconds(op, library, a, device, runs), ""
    except RuntimeError as error:  # Such as a batch that is too large for cuSOLVER.
        print(f"{library.__name__} failed: {error}", file=sys.stderr)
        return math.inf, ""


def compare(name: str, op: Op, a: Any, device: str, runs: int) -> None:
    ours = pumice.asarray(a, device=device)
    expected = op(np.linalg, a[:100] if a.ndim == 3 else a)
    found = op(pumice.linalg, ours).numpy().ravel()[: expected.size]
    require_close([torch.tensor(found)], [torch.tensor(expected.ravel())], 1e-4)
    torch_device = device if device.startswith("cuda") else "cpu"
    time = milliseconds(op, pumice, ours, device, runs)
    peers = [
        peer_time(op, np, a, "cpu", runs),
        peer_time(op, torch, torch.from_numpy(a).to(torch_device), torch_device, runs),
    ]
    cells = [f"{peer:.0f}{star}" if star else peer for peer, star in peers]
    row(name, list(a.shape), time, *cells, min(peers)[0] / time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", choices=list(CASES))
    parser.add_argument("--device", default="cpu", help="beside SYCL, PyTorch runs on the CPU")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    title = f"Linear algebra in {options.dtype} on {options.device}"
    heading(title, "Op", "Shape", "Pumice", "NumPy", "PyTorch", "Ratio")
    for name in options.ops or CASES:
        op, shapes = CASES[name]
        for shape in shapes:
            compare(name, op, operand(shape, options.dtype), options.device, options.runs)


if __name__ == "__main__":
    main()
