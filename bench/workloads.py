"""The voxels that the benchmarks run on. As a script, saves each set as NAME.npy:

    python bench/workloads.py SCANS OUT

SCANS is a folder that holds KITTI's frames 0 to 3 as kitti_00000N.bin. The GPU's comparison also
reads a nuScenes sweep and a 3DMatch fragment there, under the names in `others`.
"""

import sys
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import pumice

Voxels: TypeAlias = NDArray[np.int32]


def batched(clouds: list[NDArray[np.floating]], size: float) -> Voxels:
    """[rows, 4], sorted, with a batch for each cloud and no negative coordinate."""
    cells = [np.unique(np.floor(cloud / np.float32(size)), axis=0) for cloud in clouds]
    rows = np.concatenate([np.insert(c, 0, batch, axis=1) for batch, c in enumerate(cells)])
    # By a multiple of 16, which leaves a network's coarser levels as they are.
    return (rows - rows.min(axis=0) // 16 * 16).astype(np.int32)


def kitti(scans: Path, frames: int) -> Voxels:
    files = [scans / f"kitti_{frame:06}.bin" for frame in range(frames)]
    return batched([np.fromfile(file, np.float32).reshape(-1, 4)[:, :3] for file in files], 0.05)


def sphere() -> Voxels:
    """A dense surface: the lattice points from 199.5 up to 200.5 away from the origin."""
    squares = np.arange(-200, 201, dtype=np.int32) ** 2
    distances = squares[:, None, None] + squares[:, None] + squares
    shell = np.argwhere((distances >= 199.5**2) & (distances < 200.5**2))
    return np.insert(shell, 0, 0, axis=1).astype(np.int32, order="C")


def standard(scans: Path) -> dict[str, Voxels]:
    return {"L1": kitti(scans, 1), "L4": kitti(scans, 4), "S": sphere()}


def others(scans: Path) -> dict[str, Voxels]:
    sweep = np.fromfile(scans / "nuscenes_lidar_top.pcd.bin", np.float32).reshape(-1, 5)
    room = pumice.read_cloud(scans / "indoor_3dmatch_cloud_bin_0.ply")
    return {
        "coarse": np.unique(kitti(scans, 1) // 16, axis=0),
        "nuScenes": batched([sweep[:, :3]], 0.05),
        "indoor": batched([np.stack([np.asarray(room[axis]) for axis in "xyz"], 1)], 0.02),
    }


if __name__ == "__main__":
    for name, voxels in standard(Path(sys.argv[1])).items():
        np.save(Path(sys.argv[2]) / f"{name}.npy", voxels)
        print(name, len(voxels))
