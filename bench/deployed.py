"""Times whole networks from points on the host to their answer on the host, and attention
beside PyTorch's.

    python bench/deployed.py SCANS [SECTION ...] --device cuda:0 --dtype float16

SCANS is the folder that workloads.py describes. The networks have their projects' sizes and random
weights. `--keep FOLDER` leaves their model files there, for `pumice bench` or a profiler.
"""

import contextlib
import functools
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import reference
import torch
import workloads
from sections import run_sections
from timing import heading, kernel_times, require_close, row, wall_times
from torch import nn

import pumice
import pumice.torch as pt
from pumice import models
from pumice.models._pointcept import SegmentationPipeline

POINTCEPT = pumice.Recipe(0.05, ["position", "intensity"], shift=True, margin=96, max_points=1)
PATCH = 1024


def segmentor(backbone: Any) -> SegmentationPipeline:
    names = [f"class {index}" for index in range(16)]
    return SegmentationPipeline(models.Segmentor(backbone, len(names)), POINTCEPT, names)


def ptv3() -> SegmentationPipeline:
    orders = "z", "z-trans", "hilbert", "hilbert-trans"
    patches = {"enc_patch_size": [PATCH] * 5, "dec_patch_size": [PATCH] * 4}
    return segmentor(models.PTv3(4, order=orders, **patches))


NETWORKS = {
    "SECOND": models.SECOND,
    "CenterPoint": models.CenterPoint,
    "VoxelNeXt": models.VoxelNeXt,
    "PTv3": ptv3,
    "LitePT-S": lambda: segmentor(models.LitePT(in_channels=4)),
}


@torch.no_grad()
def calibrate(network: nn.Module, x: pt.SparseTensor) -> None:
    """Without real statistics the activations would fade, and a detector would find no box."""
    for module in network.eval().modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1
            module.train()
    network(x)
    network.eval()


class Suite:
    def __init__(self, scans: Path, device: str, dtype: str, keep: str) -> None:
        self._scans, self._device, self._dtype, self._keep = scans, device, dtype, keep
        self._is_cuda = device.startswith("cuda")
        self._torch_device = device if self._is_cuda else "cpu"

    def _load(self, name: str, points: np.ndarray) -> pumice.Model:
        if name == "MinkUNet":
            return pumice.load(reference.minkunet(), self._device, self._dtype)
        torch.manual_seed(0)
        made = NETWORKS[name]()
        network = getattr(made, "network", made).to(self._torch_device)
        calibrate(network, pt.SparseTensor.from_points(points, made.recipe, self._torch_device)[0])
        place = contextlib.nullcontext(self._keep) if self._keep else tempfile.TemporaryDirectory()
        with place as folder:
            made.export(path := Path(folder, f"{name}.safetensors"))
            return pumice.load(path, self._device, self._dtype)

    def networks(self) -> None:
        warnings.simplefilter("ignore")
        points = reference.read_kitti(self._scans / "kitti_000000.bin")
        title = f"L1's scan, {self._dtype} on {self._device}"
        heading(title, "Network", "Voxels", "Boxes", "From points, ms", "From voxels, ms")
        for name in ("MinkUNet", *NETWORKS):
            model = self._load(name, points)
            detects = "boxes" in model.output_kinds
            voxels = model.recipe.voxelize(points, self._device)
            inputs = voxels.coordinates, voxels.features
            calls = {
                "points": functools.partial(model.detect if detects else model.classify, points),
                "voxels": functools.partial(model.run_voxels, *inputs, extent=voxels.extent),
            }
            times = wall_times(calls, self._device, 50 if self._is_cuda else 3)
            boxes = len(calls["points"]()) if detects else ""
            row(name, len(voxels.features), boxes, *(time / 1000 for time in times))

    def _attend(self, rows: int, heads: int, size: int) -> list[float]:
        """PyTorch gets whole patches that are gathered and padded already."""
        cells = torch.from_numpy(workloads.kitti(self._scans, 1)[: rows // PATCH * PATCH])
        qkv = torch.randn(len(cells), 3 * heads * size).to(getattr(torch, self._dtype))
        x = pt.SparseTensor(qkv.to(self._torch_device), cells.to(self._torch_device))
        order = pt.ops.serialize(x, "hilbert")
        patches = x.features[order].view(-1, PATCH, 3, heads, size).permute(2, 0, 3, 1, 4)
        padded = nn.functional.pad(patches, (0, -size % 8 if self._is_cuda else 0)).contiguous()
        scale = size**-0.5
        calls = {
            "ours": lambda: pt.ops.patch_attention(x, order, heads, PATCH, scale).features,
            "theirs": lambda: nn.functional.scaled_dot_product_attention(*padded, scale=scale),
        }
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
            expected = calls["theirs"]()[..., :size].transpose(1, 2).reshape(len(cells), -1)
            require_close([calls["ours"]()[order]], [expected], 2e-2)
            return kernel_times(calls) if self._is_cuda else wall_times(calls, "cpu", 5)

    def attention(self) -> None:
        heading(
            f"Attention, {self._dtype}", "Rows, heads, size", "Pumice, µs", "Flash, µs", "Ratio"
        )
        # The levels of PTv3 on L1, and then the two of LitePT that attend.
        levels = [
            (91_767, 2, 16),
            (60_152, 4, 16),
            (31_834, 8, 16),
            (14_467, 16, 16),
            (5_925, 32, 16),
        ]
        for case in [*levels, (14_467, 14, 18), (5_925, 28, 18)]:
            ours, theirs = self._attend(*case)
            row(", ".join(map(str, case)), ours, theirs, theirs / ours)


if __name__ == "__main__":
    run_sections(Suite, __doc__, device="cpu", dtype="float32", keep="")
