"""Times sycl:0 beside cuda:0, which should be the same card, or else the CPU. Prints Markdown.

    python bench/sycl.py SCANS [SECTION ...]

SCANS is the folder that workloads.py describes.
"""

import functools
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import TypeAlias

import numpy as np
import reference
import torch
import workloads
from sections import run_sections
from timing import Call, heading, require_close, row, wall_times

import pumice

DEVICE = "sycl:0"
IS_GPU = pumice.device_info(DEVICE).is_gpu
PEER = "cuda:0" if IS_GPU and "cuda:0" in pumice.devices() else "cpu"
DEVICES = DEVICE, PEER
# Idle OpenMP threads spin for 0.2 s, and would take cores from SYCL's.
SETTLING_SECONDS = 0.25 if PEER == "cpu" else 0
COLUMNS = f"{DEVICE}, ms", f"{PEER}, ms", "Share of its speed, %"
# With the relative error that each may have.
DTYPES = {"float32": 1e-4, "float16": 1e-2}

Edges: TypeAlias = tuple[pumice.Tensor, pumice.Tensor, pumice.Tensor]


def on_host(tensor: pumice.Tensor) -> torch.Tensor:
    return torch.from_numpy(tensor.astype("float32").numpy())


def against_peer(
    title: str, calls: list[dict[str, Call]], rounds: int, repeats: int, tolerance: float = 1e-4
) -> None:
    """`calls` has the same work for each of DEVICES. They take turns, a round each."""
    heading(title, "Work", *COLUMNS)
    for name, call in calls[0].items():
        result = on_host(call())
        require_close([result], [on_host(calls[1][name]())], tolerance)
        require_close([on_host(call())], [result], 0)
    times: dict[str, list[list[float]]] = {name: [[], []] for name in calls[0]}
    for _ in range(rounds):
        time.sleep(SETTLING_SECONDS)
        for side, device in enumerate(DEVICES):
            for name, call in calls[side].items():
                start = time.perf_counter()
                for _ in range(repeats):
                    call()
                pumice.synchronize(device)
                times[name][side].append(1000 * (time.perf_counter() - start) / repeats)
    for name, sides in times.items():
        ours, theirs = map(statistics.median, sides)
        row(name, ours, theirs, 100 * theirs / ours)


def matrices(side: int, device: str, dtype: str = "float32") -> list[pumice.Tensor]:
    values = np.random.default_rng(0).random((2, side, side), np.float32)
    return [pumice.asarray(matrix, device=device).astype(dtype).copy() for matrix in values]


def tensor_ops(side: int, device: str) -> dict[str, Call]:
    random = np.random.default_rng(0)
    a, b = matrices(side, device)
    points, rows = a.reshape(-1)[:-1].reshape(-1, 3), a.reshape(-1, 64)
    picks = pumice.asarray(random.integers(0, len(rows), len(rows)), device=device)
    mask, scaled = a < 0.5, a * 1000
    return {
        "a + b": lambda: a + b,
        "a * 2": lambda: a * 2,
        "a < b": lambda: a < b,
        "where(mask, a, b)": lambda: pumice.where(mask, a, b),
        "a + b[0]": lambda: a + b[0],
        "[N, 3] + [3]": lambda: points + b[0, :3],
        "a + b.T": lambda: a + b.T,
        "Cast to float16": lambda: a.astype("float16"),
        "Cast to int32": lambda: scaled.astype("int32"),
        "sqrt(a)": lambda: pumice.sqrt(a),
        "exp(a)": lambda: pumice.exp(a),
        "triu(a)": lambda: pumice.triu(a),
        "sum(a)": lambda: pumice.sum(a),
        "sum(a, 0)": lambda: pumice.sum(a, 0),
        "sum(a, 1)": lambda: pumice.sum(a, 1),
        "sum([N, 3], 0)": lambda: pumice.sum(points, 0),
        "sum([N, 3], 1)": lambda: pumice.sum(points, 1),
        "argmax(a, 1)": lambda: pumice.argmax(a, 1),
        "Gathering rows of 64": lambda: rows[picks],
    }


def fill_column(voxels: workloads.Voxels, device: str) -> dict[str, Call]:
    points = pumice.asarray(voxels[:, 1:].astype(np.float32), device=device)
    index, splits, _, taps = pumice.ops.fixed_radius_search(
        points, points, 1, metric="Linf", kernel_size=3
    )
    values = np.random.default_rng(0).random((len(voxels), 64), np.float32)
    lists = pumice.asarray(values, device=device), None, index, taps, None, splits
    return {"fill_column, L1, 64": lambda: pumice.ops.fill_column(*lists, 27, 0, len(voxels))}


def count_layers(file: reference.ModelFile) -> Counter[tuple[str, int, tuple[int, ...]]]:
    """MinkUNet's layers, by op, the level of their input, and the shape of their weights."""
    levels, layers = {"input": 0}, Counter[tuple[str, int, tuple[int, ...]]]()
    for node in file.nodes:
        op, level = node["op"], levels[node["inputs"][0]]
        levels[node["name"]] = level + {"strided_conv": 1, "inverse_conv": -1}.get(op, 0)
        if op == "linear" or op.endswith("_conv"):
            layers[op, level, tuple(file.tensor(node, "weight").shape)] += 1
    return layers


def neighbor_list(op: str, size: int, fine: reference.Array) -> Edges:
    """The inputs, taps and row splits of a layer on the finer of its two sets of cells."""
    if op == "submanifold_conv":
        points = pumice.asarray(fine.astype(np.float32), device=DEVICE)
        index, splits, _, taps = pumice.ops.fixed_radius_search(
            points, points, size // 2, metric="Linf", kernel_size=size
        )
        return index, taps.astype(np.uint8), splits
    parents, corners = np.unique(fine // 2, axis=0, return_inverse=True)[1], fine % 2 @ [4, 2, 1]
    if op == "inverse_conv":
        edges = parents, corners, np.arange(len(fine) + 1)
    else:
        order = np.argsort(parents, kind="stable")
        edges = order, corners[order], np.cumsum([0, *np.bincount(parents)])
    index, taps, splits = (pumice.asarray(values, device=DEVICE) for values in edges)
    return index.astype(np.int32), taps.astype(np.uint8), splits


class Suite:
    def __init__(self, scans: Path, command: str) -> None:
        self._scan = scans / "kitti_000000.bin"
        self._voxels = workloads.kitti(scans, 1)
        self._command = command
        self._model = reference.minkunet()

    def _network(self, device: str, dtype: str = "float32") -> Call:
        features = np.random.default_rng(0).random((len(self._voxels), 4), np.float32)
        given = [pumice.asarray(values, device=device) for values in (self._voxels, features)]
        model = pumice.load(self._model, device, dtype)
        return lambda: model.run_voxels(*given)["head"].values

    def network(self) -> None:
        for dtype in DTYPES:
            calls = [{dtype: self._network(device, dtype)} for device in DEVICES]
            against_peer("MinkUNet on L1", calls, 31 if IS_GPU else 3, 1, DTYPES[dtype])

    def gradients(self) -> None:
        heading("The gradients of MinkUNet's layers, in float16", "Of", *COLUMNS)
        layers = count_layers(reference.ModelFile(self._model))
        names = [f"{op}:{level}:{shape[-2]}:{shape[-1]}" for op, level, shape in layers]
        with tempfile.NamedTemporaryFile(suffix=".npy") as voxels:
            np.save(voxels.name, self._voxels)
            program = Path(self._command).with_name("layer_gradients")
            lines = subprocess.check_output([program, voxels.name, *DEVICES, *names], text=True)
        totals = (list(layers.values()) @ np.loadtxt(lines.splitlines()) / 1000).reshape(2, 2)
        for name, (ours, theirs) in zip(
            ("Features", "Filters", "Both"), [*totals, totals.sum(0)], strict=True
        ):
            row(name, ours, theirs, 100 * theirs / ours)

    def _layer_times(self, op: str, level: int, shape: tuple[int, ...]) -> list[float]:
        """Fused, and by im2col. A pointwise layer is one matmul by either method."""
        cells = [np.unique(self._voxels[:, 1:] >> at, axis=0) for at in (max(level - 1, 0), level)]
        weights, features = (
            pumice.asarray(torch.randn(sizes).numpy(), device=DEVICE)
            for sizes in (shape, (len(cells[1]), shape[-2]))
        )
        if op == "linear":
            return 2 * wall_times({"matmul": lambda: features @ weights}, DEVICE, 1)
        index, taps, splits = neighbor_list(op, shape[0], cells[op != "inverse_conv"])
        filters = weights.reshape(-1, *shape[-2:])
        conv = functools.partial(
            pumice.ops.sparse_conv, filters, features, None, index, taps, None, splits
        )
        calls = {method: functools.partial(conv, method=method) for method in ("fused", "im2col")}
        require_close([on_host(calls["fused"]())], [on_host(calls["im2col"]())], 1e-5)
        return wall_times(calls, DEVICE, 1)

    def im2col(self) -> None:
        heading("MinkUNet's layers on sycl:0", "Method", "ms", "im2col's time over it")
        layers = count_layers(reference.ModelFile(self._model))
        fused, columns = sum(count * np.array(self._layer_times(*k)) for k, count in layers.items())
        whole = wall_times({"runner": self._network(DEVICE)}, DEVICE, 3)[0]
        for name, total in {
            f"im2col, the {layers.total()} layers alone": columns,
            "Fused, on the same neighbour lists": fused,
            "The whole network, maps rebuilt": whole,
        }.items():
            row(name, total / 1000, columns / total)

    def ops(self) -> None:
        side = 8192 if IS_GPU else 4096
        calls = [tensor_ops(side, device) | fill_column(self._voxels, device) for device in DEVICES]
        against_peer(f"Tensor ops on {side * side >> 20}M floats", calls, 7, 20 if IS_GPU else 4)

    def matmul(self) -> None:
        side = 4096 if IS_GPU else 1024
        for dtype, tolerance in DTYPES.items():
            calls = [
                {dtype: functools.partial(pumice.matmul, *matrices(side, device, dtype))}
                for device in DEVICES
            ]
            against_peer(f"matmul, {side} cubed", calls, 7, 10, tolerance)

    def start(self) -> None:
        heading("A second pumice run, from start to exit", "Cloud", *COLUMNS[:2])
        with tempfile.TemporaryDirectory() as folder:
            model, few, out = (Path(folder, n) for n in ("net.safetensors", "few.bin", "out.npy"))
            model.write_bytes(self._model)
            reference.read_kitti(self._scan)[:100].tofile(few)
            for name, cloud in {"100 points": few, "L1's scan": self._scan}.items():
                words = [self._command, "run", model, cloud, "-o", out, "--device"]
                calls = {
                    device: functools.partial(
                        subprocess.run, [*words, device], check=True, capture_output=True
                    )
                    for device in DEVICES
                }
                row(name, *(total / 1000 for total in wall_times(calls, "cpu", 1)))


if __name__ == "__main__":
    run_sections(Suite, __doc__, command=str(Path(__file__).parents[1] / "build/bin/pumice"))
