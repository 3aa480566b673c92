"""Runs a model file without Pumice: in plain PyTorch, or in spconv. The tests use both.

As a command, it saves the scores that spconv's CPU build gives MinkUNet (seed 0) on each voxel of a
KITTI scan, for tests on a machine without spconv:

    python bench/reference.py kitti_000000.bin -o reference.npy
"""

import argparse
import ctypes
import importlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

_T = TypeVar("_T")

Array: TypeAlias = NDArray[Any]
Node: TypeAlias = dict[str, Any]
Pairs: TypeAlias = list[tuple[Array, Array]]

DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


class ModelFile:
    def __init__(self, contents: bytes) -> None:
        header_end = 8 + int.from_bytes(contents[:8], "little")
        header = json.loads(contents[8:header_end])
        metadata = header.pop("__metadata__")
        graph = json.loads(metadata["pumice.graph"])
        self.voxel_size = float(metadata["pumice.voxel_size"])
        self.nodes: list[Node] = graph["nodes"]
        self.output: str = graph["outputs"][0]
        self._tensors: dict[str, torch.Tensor] = {}
        for name, entry in header.items():
            begin, end = (header_end + offset for offset in entry["data_offsets"])
            flat = torch.frombuffer(bytearray(contents[begin:end]), dtype=DTYPES[entry["dtype"]])
            self._tensors[name] = flat.reshape(entry["shape"])

    def tensor(self, node: Node, role: str, default: float = 0) -> torch.Tensor:
        return self._tensors.get(f"{node['name']}.{role}", torch.tensor(default)).double()

    def batch_norm(self, node: Node) -> tuple[torch.Tensor, torch.Tensor]:
        """As a scale and a shift."""
        variance = self.tensor(node, "running_var") + node.get("epsilon", 1e-5)
        scale = self.tensor(node, "weight", 1) / variance.sqrt()
        return scale, self.tensor(node, "bias") - self.tensor(node, "running_mean") * scale


@dataclass
class Voxels:
    indices: Array
    offsets: Array
    means: Array
    point_rows: Array

    @property
    def features(self) -> Array:
        return np.hstack([self.offsets, self.means]).astype(np.float32)


def voxelize(points: Array, voxel_size: float) -> Voxels:
    """Takes x, y, z and any further columns, which it averages."""
    scaled = points[:, :3].astype(np.float64) / voxel_size
    cells, rows, counts = np.unique(
        np.floor(scaled), axis=0, return_inverse=True, return_counts=True
    )
    sums = np.zeros((len(cells), points.shape[1]))
    np.add.at(sums, rows, np.hstack([scaled - cells[rows] - 0.5, points[:, 3:]]))
    means = sums / counts[:, None]
    indices = np.pad(cells, [(0, 0), (1, 0)]).astype(np.int32)
    return Voxels(indices, means[:, :3], means[:, 3:], rows)


def read_kitti(path: Path) -> Array:
    return np.fromfile(path, np.float32).reshape(-1, 4)


def relative_error(actual: Array, expected: Array) -> float:
    return float(np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected))


def _per_axis(node: Node, key: str, default: int) -> Array:
    return np.broadcast_to(node.get(key, default), 3)


def _link(fine: Array, coarse: Array, stride: Array, offsets: Array) -> Pairs:
    """For each offset, the rows of `fine` at `coarse * stride + offset`, and those of `coarse`."""
    low = fine.min(0)
    extent = fine.max(0) - low + 1
    keys = np.ravel_multi_index(tuple((fine - low).T), extent)
    order = np.argsort(keys)
    pairs = []
    for offset in offsets:
        wanted = coarse * [1, *stride] + [0, *offset] - low
        inside = np.flatnonzero(((wanted >= 0) & (wanted < extent)).all(1))
        wanted_keys = np.ravel_multi_index(tuple(wanted[inside].T), extent)
        rows = order[np.searchsorted(keys, wanted_keys, sorter=order).clip(max=len(keys) - 1)]
        found = keys[rows] == wanted_keys
        pairs.append((rows[found], inside[found]))
    return pairs


def _geometry(node: Node, size: tuple[int, ...], fine: Array) -> tuple[Array, Pairs]:
    """A submanifold or strided layer's output voxels and its pairs."""
    taps = np.array(list(itertools.product(*map(range, size))))
    stride, dilation = _per_axis(node, "stride", 1), _per_axis(node, "dilation", 1)
    if node["op"] == "submanifold_conv":
        return fine, _link(fine, fine, stride, (taps - (np.array(size) - 1) // 2) * dilation)
    offsets = taps * dilation - _per_axis(node, "padding", 0)
    sites = fine
    if node.get("rule") != "cells":
        sites = np.concatenate([fine - [0, *offset] for offset in offsets])
        sites = sites[(sites[:, 1:] % stride == 0).all(1)]
    coarse = np.unique(sites // [1, *stride], axis=0)
    return coarse, _link(fine, coarse, stride, offsets)


def _walk(nodes: list[Node], first: _T, evaluate: Callable[[Node, list[_T]], _T], last: str) -> _T:
    """Evaluates each node, and drops each value after its last use."""
    uses = Counter([last, *(name for node in nodes for name in node["inputs"])])
    values = {"input": first}
    for node in nodes:
        values[node["name"]] = evaluate(node, [values[name] for name in node["inputs"]])
        for name in node["inputs"]:
            uses[name] -= 1
            if uses[name] == 0:
                del values[name]
    return values[last]


def run_plain(
    file: ModelFile,
    indices: Array,
    features: Array,
    dtype: torch.dtype = torch.float64,
    observe: Callable[[Node, torch.Tensor], None] = lambda _node, _value: None,
) -> Array:
    """Node by node, with a gather, a matrix product and a scatter for each tap."""
    geometries: dict[str, tuple[Array, Array, Pairs]] = {}
    shared: dict[str, tuple[Array, Array, Pairs]] = {}

    def convolve(node: Node, sites: Array, x: torch.Tensor) -> tuple[Array, torch.Tensor]:
        weight = file.tensor(node, "weight").to(dtype)
        if node["op"] == "inverse_conv":
            sites, _, pairs = geometries[node["of"]]
            pairs = [(coarse, fine) for fine, coarse in pairs]
        else:
            size = tuple(weight.shape[:3])
            key = repr([id(sites), size, {**node, "name": None, "inputs": None}])
            if key not in shared:
                shared[key] = (sites, *_geometry(node, size, sites))
            _, sites, pairs = geometries[node["name"]] = shared[key]
        y = x.new_zeros(len(sites), weight.shape[-1])
        for tap, (sources, targets) in zip(weight.flatten(0, 2), pairs, strict=True):
            y.index_add_(0, torch.from_numpy(targets), x[torch.from_numpy(sources)] @ tap)
        return sites, y + file.tensor(node, "bias").to(dtype)

    def evaluate(
        node: Node, inputs: list[tuple[Array, torch.Tensor]]
    ) -> tuple[Array, torch.Tensor]:
        sites, x = inputs[0]
        match node["op"]:
            case "linear":
                x = x @ file.tensor(node, "weight").to(dtype) + file.tensor(node, "bias").to(dtype)
            case "batch_norm":
                scale, shift = file.batch_norm(node)
                x = x * scale.to(dtype) + shift.to(dtype)
            case "relu":
                x = x.relu()
            case "tanh":
                x = x.tanh()
            case "softmax":
                x = x.softmax(1)
            case "layer_norm":
                x = torch.layer_norm(x, x.shape[1:])
            case "columns":
                x = x[:, node["start"] : node["stop"]]
            case "multiply":
                x = x * inputs[1][1]
            case "add":
                x = x + inputs[1][1]
            case "concatenate":
                x = torch.cat([value for _, value in inputs], 1)
            case _:
                sites, x = convolve(node, sites, x)
        observe(node, x)
        return sites, x

    first = indices.astype(np.int64), torch.from_numpy(features).to(dtype)
    return _walk(file.nodes, first, evaluate, file.output)[1].numpy()


class SpconvNetwork:
    """MinkUNet in spconv or a drop-in for it, as one would deploy it: with batch norm folded into
    the weights, maps shared between layers, and sums and ReLUs done in place."""

    def __init__(
        self,
        file: ModelFile,
        spconv: ModuleType,
        device: str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self._file, self._spconv, self._device, self._dtype = file, spconv, device, dtype
        self._layers: dict[str, tuple[Any, torch.Tensor | None]] = {}
        norms = {node["inputs"][0]: node for node in file.nodes if node["op"] == "batch_norm"}
        levels = {"input": 0}
        for node in file.nodes:
            change = {"strided_conv": 1, "inverse_conv": -1}.get(node["op"], 0)
            level = levels[node["name"]] = levels[node["inputs"][0]] + change
            if node["op"] == "linear" or node["op"].endswith("_conv"):
                self._layers[node["name"]] = self._make_layer(node, norms.get(node["name"]), level)

    def _make_layer(
        self, node: Node, norm: Node | None, level: int
    ) -> tuple[Any, torch.Tensor | None]:
        """The layer, and the bias if the layer does not add it."""
        weight, bias = self._file.tensor(node, "weight"), self._file.tensor(node, "bias")
        if norm is not None:
            scale, shift = self._file.batch_norm(norm)
            weight, bias = weight * scale, bias * scale + shift
        weight, bias = weight.to(self._device, self._dtype), bias.to(self._device, self._dtype)
        *size, inputs, outputs = weight.shape
        # spconv's CPU build cannot add a bias in eval mode.
        has_bias = self._device != "cpu"
        match node["op"]:
            case "linear":
                make, options = self._spconv.SubMConv3d, {"kernel_size": 1}
            case "submanifold_conv":
                make, options = self._spconv.SubMConv3d, {"indice_key": f"level{level}"}
            case "strided_conv":
                make = self._spconv.SparseConv3d
                options = {"indice_key": f"down{level}", "stride": node["stride"]}
            case _:
                make, options = self._spconv.SparseInverseConv3d, {"indice_key": f"down{level + 1}"}
        layer = make(inputs, outputs, **{"kernel_size": size, "bias": has_bias, **options})
        # spconv reads a pointwise layer's memory as [in, out], whatever its declared shape.
        stored = weight.movedim(-1, 0) if size else weight.reshape(layer.weight.shape)
        layer.weight = torch.nn.Parameter(stored.contiguous())
        if has_bias:
            layer.bias = torch.nn.Parameter(bias)
        return layer.eval(), None if has_bias else bias

    def prepare(self, indices: Array, features: Array) -> Callable[[], torch.Tensor]:
        """Moves the voxels to the device. Each call of the result builds every map and runs."""
        # The grid is bounded. A multiple of the coarsest stride keeps each level's cells the same.
        shifted = indices - indices.min(0) // 16 * 16
        extent = ((shifted[:, 1:].max(0) // 16 + 1) * 16).tolist()
        sites = torch.from_numpy(shifted).to(self._device)
        values = torch.from_numpy(features).to(self._device, self._dtype)

        def run() -> torch.Tensor:
            with torch.inference_mode():
                first = self._spconv.SparseConvTensor(values, sites, extent, batch_size=1)
                scores: torch.Tensor = _walk(
                    self._file.nodes, first, self._evaluate, self._file.output
                ).features
            return scores

        return run

    def _evaluate(self, node: Node, inputs: list[Any]) -> Any:
        x = inputs[0]
        if node["name"] in self._layers:
            layer, bias = self._layers[node["name"]]
            x = layer(x)
            if bias is not None:
                x.features.add_(bias)
        elif node["op"] == "relu":
            x.features.relu_()
        elif node["op"] == "add":
            x.features.add_(inputs[1].features)
        elif node["op"] == "concatenate":
            x = x.replace_feature(torch.cat([value.features for value in inputs], 1))
        return x


@contextmanager
def serial_spconv() -> Iterator[ModuleType]:
    """spconv's CPU build on one thread. On several, its scatter has a race that changes results."""
    module = importlib.import_module("spconv.pytorch")
    # Its wheel has an OpenMP runtime of its own; the order of imports decides which one it uses.
    bundled = (Path(str(module.__file__)).parents[2] / "spconv.libs").glob("libgomp*")
    for library in bundled:
        ctypes.CDLL(str(library)).omp_set_num_threads(1)
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield module
    finally:
        torch.set_num_threads(before)


def run_spconv(file: ModelFile, indices: Array, features: Array) -> Array:
    with serial_spconv() as spconv:
        return SpconvNetwork(file, spconv).prepare(indices, features)().numpy()


def minkunet() -> bytes:
    """What `pumice init minkunet` writes."""
    from pumice._core.model import Model

    return Model.minkunet(0).to_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scan", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    file = ModelFile(minkunet())
    voxels = voxelize(read_kitti(arguments.scan), file.voxel_size)
    np.save(arguments.output, run_spconv(file, voxels.indices, voxels.features))


if __name__ == "__main__":
    main()
