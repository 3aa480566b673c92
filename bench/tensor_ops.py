"""Tensor ops beside PyTorch on a GPU, and beside NumPy and PyTorch on the CPU."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from timing import heading, kernel_times, require_close, row, settled_times
from workloads import Voxels

import pumice

# Each takes a library, two square matrices, points [N, 3] and a 3 x 3 matrix. The number is the
# bytes that must move, in matrices.
Op: TypeAlias = Callable[[Any, Any, Any, Any, Any], Any]
STREAMING: dict[str, tuple[float, Op]] = {
    "a + b": (3, lambda x, a, b, p, m: a + b),
    "a < b": (2.25, lambda x, a, b, p, m: a < b),
    "a + b[0]": (2, lambda x, a, b, p, m: a + b[0]),
    "[N, 3] + [3]": (2, lambda x, a, b, p, m: p + m[0]),
    "a + b.T": (3, lambda x, a, b, p, m: a + b.T),
    "triu(a)": (1.5, lambda x, a, b, p, m: x.triu(a)),
    "sum(a)": (1, lambda x, a, b, p, m: a.sum()),
    "sum(a, 0)": (1, lambda x, a, b, p, m: a.sum(0)),
    "sum(a, 1)": (1, lambda x, a, b, p, m: a.sum(1)),
    "sum([N, 3], 0)": (1, lambda x, a, b, p, m: p.sum(0)),
    "[N, 3] @ [3, 3]": (2, lambda x, a, b, p, m: p @ m),
}


def operands(side: int, device: str) -> list[torch.Tensor]:
    torch.manual_seed(0)
    shapes = (side, side), (side, side), (side * side // 3, 3), (3, 3)
    return [torch.rand(shape, device=device) for shape in shapes]


def checked_calls(op: Op, given: list[torch.Tensor]) -> dict[str, Callable[[], Any]]:
    ours = [pumice.from_dlpack(tensor) for tensor in given]
    calls = {"Pumice": lambda: op(pumice, *ours), "PyTorch": lambda: op(torch, *given)}
    require_close([torch.from_dlpack(calls["Pumice"]())], [calls["PyTorch"]()], 2e-3)
    return calls


def compare_on_gpu(voxels: Voxels) -> None:
    given = operands(8192, "cuda")
    copy = 2 * given[0].nbytes / kernel_times({"copy": given[0].clone})[0]
    heading(
        f"Ops on 64M floats; a copy moves {copy / 1000:.0f} GB/s",
        "Op",
        "Pumice",
        "PyTorch",
        "% of copy",
    )
    for name, (matrices, op) in STREAMING.items():
        ours, theirs = kernel_times(checked_calls(op, given))
        row(name, ours, theirs, 100 * matrices * given[0].nbytes / ours / copy)

    points = pumice.asarray(voxels[:, 1:].astype(np.float32), device="cuda")
    index, splits, _, taps = pumice.ops.fixed_radius_search(
        points, points, 1, metric="Linf", kernel_size=3
    )
    features = pumice.from_dlpack(torch.rand(len(voxels), 64, device="cuda"))
    lists = features, None, index, taps, None, splits, 27, 0, len(voxels)
    (ours,) = kernel_times({"Pumice": lambda: pumice.ops.fill_column(*lists)})
    row("fill_column, L1, 64", ours, "", 100 * 28 * 4 * features.size / ours / copy)

    for dtype in (torch.float16, torch.float32):
        matrices = [tensor.to(dtype) for tensor in operands(4096, "cuda")]
        row(f"4096^3 matmul, {dtype}", *kernel_times(checked_calls(product, matrices)), "")


def product(_library: Any, a: Any, b: Any, *_others: Any) -> Any:
    return a @ b


def triul(library: Any, a: Any, *_others: Any) -> Any:
    """Returns the lower part. The peers have no such op, and take three."""
    if library is pumice:
        return pumice.triul(a)[1]
    _upper, lower = library.triu(a), library.tril(a, -1)
    lower.reshape(-1)[:: len(a) + 1] = 1
    return lower


def compare_on_cpu() -> None:
    heading("Tensor ops on 4M floats, with allocation", "Op", "Pumice", "PyTorch", "NumPy", "Ratio")
    cases = [(name, op, 2048, 1) for name, (_, op) in STREAMING.items()]
    # A side that is a power of two makes a transposed operand's lines collide in the cache.
    cases += [("a + b.T, side 2000", STREAMING["a + b.T"][1], 2000, 1)]
    cases += [("tril(a)", lambda x, a, *_: x.tril(a), 2048, 1), ("triul(a)", triul, 2048, 1)]
    cases += [("1024^3 matmul", product, 1024, 1), ("16 + 16", STREAMING["a + b"][1], 4, 1000)]
    for name, op, side, repeats in cases:
        given = operands(side, "cpu")
        arrays = [tensor.numpy() for tensor in given]
        calls = checked_calls(op, given) | {"NumPy": lambda op=op, arrays=arrays: op(np, *arrays)}
        ours, *others = settled_times(list(calls.values()), 15, repeats)
        row(name, ours, *others, min(others) / ours)
