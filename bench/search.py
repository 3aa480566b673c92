"""Neighbour searches on a scan, among its own points, beside Open3D's and SciPy's:

    python bench/search.py SCAN.bin [DEVICE]

Each time includes building the index. The peers run on the CPU alone, and need SciPy installed.
"""

import sys
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from open3d_peer import load_ops
from timing import Call, heading, row, wall_times

import pumice
from pumice import ops

RADII = (0.1, 0.4)
NEIGHBOURS = (1, 16, 64)


def our_searches(scan: NDArray[np.float32], device: str) -> dict[str, Call]:
    points = pumice.asarray(scan, device=device)
    radii = pumice.asarray(radii_by_range(scan), device=device)
    centres = points[None, ::64].copy()
    calls: dict[str, Call] = {"The index alone": lambda: ops.NeighborIndex(points)}
    for k in NEIGHBOURS:
        calls[f"{k} nearest"] = lambda k=k: ops.knn_search(points, points, k, return_distances=True)
    for r in RADII:
        calls[f"Within {r} m"] = lambda r=r: ops.fixed_radius_search(points, points, r)
    return calls | {
        "A radius each": lambda: ops.radius_search(points, points, radii),
        "Ball query": lambda: ops.ball_query(points[None], centres, 0.4, 32),
        "three_nn": lambda: ops.three_nn(points[None], centres),
    }


def open3d_searches(scan: NDArray[np.float32]) -> dict[str, Call]:
    peer = load_ops()
    points, radii = torch.from_numpy(scan), torch.from_numpy(radii_by_range(scan))
    centres, splits = points[None, ::64].contiguous(), [torch.tensor([0, len(scan)])] * 2

    def within(radius: float) -> Any:
        index, cells, tables = peer.build_spatial_hash_table(points, radius, splits[0], 1 / 64)
        return peer.fixed_radius_search(points, points, radius, *splits, tables, index, cells)

    calls: dict[str, Call] = {f"Within {r} m": lambda r=r: within(r) for r in RADII}
    for k in NEIGHBOURS:
        calls[f"{k} nearest"] = lambda k=k: peer.knn_search(
            points, points, k, *splits, return_distances=True
        )
    return calls | {
        "A radius each": lambda: peer.radius_search(points, points, radii, *splits),
        "Ball query": lambda: peer.ball_query(points[None], centres, 0.4, 32),
        "three_nn": lambda: peer.three_nn(points[None], centres),
    }


def scipy_searches(scan: NDArray[np.float32]) -> dict[str, Call]:
    from scipy.spatial import cKDTree

    threads = pumice.num_threads()
    return {
        f"{k} nearest": lambda k=k: cKDTree(scan, balanced_tree=False).query(
            scan, k, workers=threads
        )
        for k in NEIGHBOURS
    }


def radii_by_range(scan: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.linalg.norm(scan, axis=1) / 50


def main(path: str, device: str = "cpu") -> None:
    scan = np.fromfile(path, np.float32).reshape(-1, 4)[:, :3].copy()
    peers = {}
    if device == "cpu":
        peers = {"Open3D": open3d_searches(scan), "cKDTree": scipy_searches(scan)}
    heading(f"{len(scan)} points on {device}, ms", "Search", "Pumice", *peers)
    for name, ours in our_searches(scan, device).items():
        calls = {"Pumice": ours} | {peer: all[name] for peer, all in peers.items() if name in all}
        times = dict(zip(calls, wall_times(calls, device, 5 if peers else 21), strict=True))
        row(name, *(times[who] / 1000 if who in times else "" for who in ["Pumice", *peers]))


if __name__ == "__main__":
    main(*sys.argv[1:])
