"""Trains a small U-Net to find ground, vegetation and buildings in aerial LiDAR, and exports it.

    python train_aerial.py FOLDER -o aerial.safetensors
    torchrun --standalone --nproc-per-node 2 train_aerial.py FOLDER -o aerial.safetensors

FOLDER holds classified LAS or LAZ files in metres, which must fit in the device's memory together.
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed, nn

import pumice
import pumice.torch as pt

# Points with any other ASPRS code are part of the input, but not of the loss.
CLASSES = {"ground": [2], "vegetation": [3, 4, 5], "building": [6]}
VOXEL_SIZE = 0.2
WIDTHS = (32, 32, 48, 48, 64, 64)
CROP_POINTS = 12_000
LEARNING_RATE = 4e-3


class Points(NamedTuple):
    positions: Tensor
    labels: Tensor  # One-hot, or all zero.


def normalized(layer: nn.Module, width: int) -> pt.Sequential:
    return pt.Sequential(layer, nn.BatchNorm1d(width), nn.ReLU())


def conv(inputs: int, width: int) -> pt.Sequential:
    return normalized(pt.SubmanifoldConv(inputs, width, bias=False), width)


class Level(pt.Module):
    """One level of a U-Net, which holds all the coarser ones."""

    def __init__(self, width: int, *coarser: int) -> None:
        super().__init__()
        self.encode = pt.Sequential(conv(width, width), conv(width, width))
        self.inner = None
        if coarser:
            self.inner = pt.Sequential(
                normalized(pt.StridedConv(width, coarser[0], 2, 2, bias=False), coarser[0]),
                Level(*coarser),
                normalized(pt.InverseConv(coarser[0], width, 2, bias=False), width),
            )
            self.decode = conv(width, width)

    def forward(self, x: pt.SparseTensor) -> pt.SparseTensor:
        x = x + self.encode(x)
        return x if self.inner is None else x + self.decode(x + self.inner(x))


def make_network() -> nn.Module:
    return pt.Sequential(conv(4, WIDTHS[0]), Level(*WIDTHS), nn.Linear(WIDTHS[0], len(CLASSES)))


def read_tile(path: Path, device: torch.device) -> Points:
    cloud = pumice.read_cloud(path)
    if problems := cloud.unit_warnings():
        raise ValueError(f"{path}: {problems[0]}")
    labels = np.column_stack([np.isin(cloud["classification"], c) for c in CLASSES.values()])
    if not labels.any():
        raise ValueError(f"{path}: no point is classified as ground, vegetation or building")
    # Survey coordinates are too large for float32 until they are centred.
    positions = cloud.positions() - cloud.positions().mean(axis=0, dtype=np.float64)
    return Points(*(torch.from_numpy(array).float().to(device) for array in (positions, labels)))


def draw_crop(tiles: Sequence[Points], random: np.random.Generator) -> Points:
    """The surroundings of a random point: thinned, turned, mirrored, stretched and tilted."""
    positions, labels = tiles[random.integers(len(tiles))]
    positions = positions - positions[random.integers(len(positions))]
    nearest = positions[:, :2].norm(dim=1).argsort(stable=True)[:CROP_POINTS]
    share = min(1, random.uniform(0.3, 1.5))
    kept = nearest[random.permutation(len(nearest))[: 1 + int(share * len(nearest))]]

    angle = random.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    slope_x, slope_y = random.normal(0, 0.05, 2)
    turn = np.array([[cos, sin, slope_x], [-sin, cos, slope_y], [0, 0, 1]])
    stretch = np.exp(random.uniform(-0.25, 0.25, 3)) * [random.choice([-1, 1]), 1, 1]
    # Every level's grid is fixed in space, so the network must meet each alignment with it.
    shift = random.uniform(0, VOXEL_SIZE * 2 ** len(WIDTHS), 3)
    moved = positions[kept] @ positions.new_tensor(turn * stretch) + positions.new_tensor(shift)
    return Points(moved, labels[kept])


def join(parts: Sequence[Points]) -> Points:
    return Points(*(torch.cat(tensors) for tensors in zip(*parts, strict=True)))


def draw_sample(tiles: Sequence[Points], seed: Sequence[int]) -> Points:
    """One crop, or two laid over each other, so that a shape counts for more than its setting."""
    random = np.random.default_rng(seed)
    return join([draw_crop(tiles, random) for _ in range(random.integers(1, 3))])


def voxelize(samples: Sequence[Points]) -> tuple[pt.SparseTensor, Tensor]:
    """The features "offset" and "constant", and each class's share of each voxel's points."""
    positions, labels = join(samples)
    batch = torch.cat([s.labels.new_full([len(s.labels)], i).int() for i, s in enumerate(samples)])
    columns = torch.cat([torch.ones_like(labels[:, :1]), labels], dim=1)
    x, _ = pt.voxelize(positions, columns, VOXEL_SIZE, batch=batch, offsets=True)
    return x.with_features(x.features[:, :4]), x.features[:, 4:]


def loss_of(network: nn.Module, samples: Sequence[Points]) -> Tensor:
    """The divisor ignores the number of voxels, so the ranks' mean is the joint batch's loss."""
    x, shares = voxelize(samples)
    log_probabilities = network(x).features.log_softmax(dim=1)
    return -(shares * log_probabilities).sum() / (len(samples) * CROP_POINTS)


def train(tiles: Sequence[Points], steps: int, batch: int, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    network = make_network().to(tiles[0].positions.device)
    parallel, rank = network, 0
    if distributed.is_initialized():
        parallel, rank = nn.parallel.DistributedDataParallel(network), distributed.get_rank()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    for step in range(steps):
        warm_up, decay = 20 * (step + 1) / steps, 1 - step / steps
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(warm_up, decay)
        loss = loss_of(parallel, [draw_sample(tiles, [seed, step, rank, i]) for i in range(batch)])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and (step % 100 == 0 or step == steps - 1):
            print(f"step {step + 1} of {steps}: loss {loss.item():.4f}", flush=True)
    return network


def export(network: nn.Module, tiles: Sequence[Points], path: Path) -> None:
    example, _ = voxelize([draw_sample(tiles, [0])])
    pt.export(
        network,
        example,
        path,
        voxel_size=VOXEL_SIZE,
        features=["offset", "constant"],
        classes=list(CLASSES),
        dtype=torch.float16,
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=1100, help="default: %(default)s")
    parser.add_argument("--batch", type=int, default=8, help="samples a step in each process")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    if arguments.steps < 1 or arguments.batch < 1 or arguments.seed < 0:
        parser.error("--steps and --batch must be positive, and --seed must not be negative")
    if arguments.output.is_dir() or not arguments.output.parent.is_dir():
        parser.error(f"{arguments.output} is not a file name in an existing folder")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    device = torch.device(arguments.device)
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", device.index or 0)))
        device = torch.device("cuda")
    paths = sorted(arguments.folder.rglob("*.[lL][aA][sSzZ]"))
    if not paths:
        raise SystemExit(f"{arguments.folder} is not a folder with LAS or LAZ files")
    try:
        tiles = [read_tile(path, device) for path in paths]
    except (OSError, ValueError) as error:
        raise SystemExit(str(error)) from None

    if distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    network = train(tiles, arguments.steps, arguments.batch, arguments.seed)
    if distributed.is_initialized():
        distributed.destroy_process_group()
    if os.environ.get("RANK", "0") == "0":
        export(network, tiles, arguments.output)
        print(f"wrote {arguments.output}")


if __name__ == "__main__":
    main()
