"""Times MinkUNet on a KITTI scan's voxels, with every map rebuilt: Pumice beside spconv on the CPU,
or beside spconv-triton on CUDA.

    python bench/network.py kitti_000000.bin --device cuda:0
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import reference
import torch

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
    parser.add_argument("--peer", help="a module with spconv's API, or 'none'")
    return parser.parse_args()


def read_voxels(scan: Path, voxel_size: float) -> reference.Voxels:
    """Finds the cells in float32, as the peers' voxelizers do."""
    points = reference.read_kitti(scan)
    scaled = points[:, :3] / np.float32(voxel_size)
    return reference.voxelize(np.hstack([scaled, points[:, 3:]]), 1)


def median_times(
    contenders: dict[str, Callable[[], object]], wait: Callable[[], None], runs: int
) -> dict[str, float]:
    """Wall milliseconds, interleaved, after a warm-up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + runs):
        for name, run in contenders.items():
            wait()
            start = time.perf_counter()
            run()
            wait()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def main() -> None:
    arguments = parse_arguments()
    on_cuda = arguments.device.lower().startswith("cuda")
    dtype = arguments.dtype or ("float16" if on_cuda else "float32")
    peer_name = arguments.peer or ("spconv_triton.pytorch" if on_cuda else "spconv.pytorch")

    contents = reference.minkunet()
    file, model = reference.ModelFile(contents), pumice.load(contents, arguments.device, dtype)
    voxels = read_voxels(arguments.scan, file.voxel_size)
    indices = pumice.asarray(voxels.indices, device=model.device)
    features = pumice.asarray(voxels.features, device=model.device)
    expected = reference.run_plain(file, voxels.indices, voxels.features, torch.float32)
    scores = model.run_voxels(indices, features)["head"].values
    errors = {"pumice": reference.relative_error(scores.numpy(), expected)}
    if not errors["pumice"] < TOLERANCES[dtype]:
        raise SystemExit(f"Pumice differs from the reference by {errors['pumice']:.1e}")

    contenders: dict[str, Callable[[], object]] = {
        "pumice": lambda: model.run_voxels(indices, features)
    }
    if peer_name != "none":
        peer = reference.SpconvNetwork(
            file,
            importlib.import_module(peer_name),
            model.device if on_cuda else "cpu",
            getattr(torch, dtype),
        )
        run_peer = contenders[peer_name] = peer.prepare(voxels.indices, voxels.features)
        errors[peer_name] = reference.relative_error(run_peer().float().cpu().numpy(), expected)

    def wait() -> None:
        pumice.synchronize(model.device)
        if on_cuda:
            torch.cuda.synchronize(model.device)

    times = median_times(contenders, wait, arguments.runs or (50 if on_cuda else 5))
    print(f"MinkUNet, {len(voxels.indices):,} voxels, {dtype} on {model.device}, maps rebuilt")
    for name, milliseconds in times.items():
        ratio = milliseconds / times["pumice"]
        print(f"{name:24}{milliseconds:10.2f} ms{ratio:8.2f}x   error {errors[name]:.1e}")


if __name__ == "__main__":
    main()
