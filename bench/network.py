"""Times MinkUNet on a KITTI scan's voxels, with every map rebuilt: Pumice beside spconv.

python bench/network.py kitti_000000.bin --device cuda:0
"""

import argparse
import importlib
from pathlib import Path

import numpy as np
import reference
import torch
from timing import Call, heading, row, wall_times

import pumice

TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-1}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scan", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", choices=TOLERANCES, help="float16 on CUDA, else float32")
    parser.add_argument("--runs", type=int, help="50 on CUDA, else 5")
    parser.add_argument(
        "--peer", default="spconv.pytorch", help="a module with spconv's API, or 'none'"
    )
    return parser.parse_args()


def read_voxels(scan: Path, voxel_size: float) -> reference.Voxels:
    """Finds the cells in float32, as the peers' voxelizers do."""
    points = reference.read_kitti(scan)
    scaled = points[:, :3] / np.float32(voxel_size)
    return reference.voxelize(np.hstack([scaled, points[:, 3:]]), 1)


def compare(scan: Path, device: str, dtype: str, peers: list[str], runs: int) -> float:
    """Returns the runner's time. `peers` names modules with spconv's API."""
    contents = reference.minkunet()
    file, model = reference.ModelFile(contents), pumice.load(contents, device, dtype)
    voxels = read_voxels(scan, file.voxel_size)
    indices = pumice.asarray(voxels.indices, device=model.device)
    features = pumice.asarray(voxels.features, device=model.device)
    expected = reference.run_plain(file, voxels.indices, voxels.features, torch.float32)
    scores = model.run_voxels(indices, features)["head"].values
    errors = [reference.relative_error(scores.numpy(), expected)]
    if not errors[0] < TOLERANCES[dtype]:
        raise SystemExit(f"Pumice differs from the reference by {errors[0]:.1e}")

    contenders: dict[str, Call] = {"Pumice's runner": lambda: model.run_voxels(indices, features)}
    peer_device = model.device if model.device.startswith("cuda") else "cpu"
    for name in dict.fromkeys(peers):
        module = importlib.import_module(name)
        peer = reference.SpconvNetwork(file, module, peer_device, getattr(torch, dtype))
        run = contenders[name] = peer.prepare(voxels.indices, voxels.features)
        errors.append(reference.relative_error(run().float().cpu().numpy(), expected))

    times = wall_times(contenders, model.device, runs)
    title = f"MinkUNet, {len(voxels.indices):,} voxels, {dtype} on {model.device}, maps rebuilt"
    heading(title, "Library", "Wall, ms", "Ratio", "Error")
    for name, time, error in zip(contenders, times, errors, strict=True):
        row(name, time / 1000, time / times[0], f"{error:.0e}")
    return times[0]


def main() -> None:
    arguments = parse_arguments()
    on_cuda = arguments.device.lower().startswith("cuda")
    dtype = arguments.dtype or ("float16" if on_cuda else "float32")
    peers = [] if arguments.peer == "none" else [arguments.peer]
    runs = arguments.runs or (50 if on_cuda else 5)
    compare(arguments.scan, arguments.device, dtype, peers, runs)


if __name__ == "__main__":
    main()
