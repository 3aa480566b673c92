"""Open3D's neighbour-list ops. As a script, stores a scan's lists and Open3D's results on them:

    python bench/open3d_peer.py SCAN.bin OUT.npz

Open3D brings an old TBB, which would hide SYCL's CPU device, so it gets a process of its own.
"""

import ctypes
import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

RADIUS = 0.08
UNAVAILABLE = 77


def load_ops() -> Any:
    """Without the rest of the package, which needs a GUI's and a trainer's dependencies."""
    spec = importlib.util.find_spec("open3d")
    if spec is None or spec.origin is None:
        raise OSError("open3d-cpu is not installed")
    if (usb := Path(sys.prefix) / "lib/libusb-1.0.so.0").exists():
        ctypes.CDLL(str(usb))
    torch.ops.load_library(str(Path(spec.origin).parent / "open3d_torch_ops.so"))
    return torch.ops.open3d


def search(ops: Any, points: torch.Tensor, queries: torch.Tensor) -> list[torch.Tensor]:
    splits = [torch.tensor([0, len(cloud)]) for cloud in (points, queries)]
    index, cells, tables = ops.build_spatial_hash_table(points, RADIUS, splits[0], 1 / 64)
    found = ops.fixed_radius_search(points, queries, RADIUS, *splits, tables, index, cells)
    return list(found[:2])


def results(ops: Any, scan: Path) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    points = torch.from_numpy(np.fromfile(scan, np.float32).reshape(-1, 4)[:, :3].copy())
    queries = points[::2].contiguous()
    index, splits = search(ops, points, queries)
    owner = torch.repeat_interleave(splits.diff())
    cell = ((points[index] - queries[owner]) / 0.05).round().clamp(-1, 1).long() + 1
    taps = (cell @ torch.tensor([1, 3, 9])).to(torch.uint8)
    importance = torch.rand(len(index))
    inverse = ops.invert_neighbors_list(len(points), index, splits, taps)
    stored = {
        "points": points,
        "queries": queries,
        "neighbors_index": index,
        "neighbors_row_splits": splits,
        "neighbors_kernel_index": taps,
        "neighbors_importance": importance,
        "inp_neighbors_index": inverse[0],
        "inp_neighbors_row_splits": inverse[1],
        "inverse_taps": inverse[2],
        "inp_neighbors_importance_sum": torch.zeros(len(points)).index_add(0, index, importance),
        "filters": torch.randn(3, 3, 3, 8, 12),
        "inp_features": torch.randn(len(points), 8),
        "inp_importance": torch.rand(len(points)),
        "out_importance": torch.rand(len(queries)),
        "gradient": torch.randn(len(queries), 12),
    }
    for weighted in (False, True):
        given = {
            name: value if weighted or "importance" not in name else torch.empty(0)
            for name, value in stored.items()
        }
        for name in ("sparse_conv", "sparse_conv_transpose"):
            op = getattr(ops, name)
            arguments = [given[a.name] for a in op.default._schema.arguments if a.name in given]
            for normalize in (False, True):
                stored[f"{name} {weighted} {normalize}"] = op(*arguments, normalize)
    return stored


if __name__ == "__main__":
    try:
        loaded = load_ops()
    except OSError as error:
        print(error.__cause__ or error)
        sys.exit(UNAVAILABLE)
    np.savez(sys.argv[2], **{k: v.numpy() for k, v in results(loaded, Path(sys.argv[1])).items()})
