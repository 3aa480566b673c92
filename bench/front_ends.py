"""Times one MinkUNet as it is usually written for pumice.torch, MinkowskiEngine and TorchSparse.

    python bench/front_ends.py SCANS --device cuda:0

SCANS is a folder that holds KITTI's frames as kitti_00000N.bin. Every run rebuilds its maps, and on
CUDA it is under float16 autocast. With few `--voxels`, the times are the host's own overhead.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import trainable
import workloads
from timing import heading, relative_error, row, wall_times
from torch import Tensor, nn
from trainable import LOSS_SCALE, WIDTHS

import pumice.minkowski as ME
import pumice.torch as pt
import pumice.torchsparse as torchsparse
from pumice.minkowski.modules.resnet_block import BasicBlock
from pumice.torchsparse import nn as spnn

TARGET = 1.15


class MinkowskiParts:
    cat = staticmethod(ME.cat)

    @staticmethod
    def unit(size: int, inputs: int, outputs: int, is_up: bool = False) -> list[nn.Module]:
        kind = ME.MinkowskiConvolutionTranspose if is_up else ME.MinkowskiConvolution
        conv = kind(inputs, outputs, size, stride=2 if size == 2 else 1, dimension=3)
        return [conv, ME.MinkowskiBatchNorm(outputs), ME.MinkowskiReLU(inplace=True)]

    @classmethod
    def block(cls, inputs: int, outputs: int) -> nn.Module:
        shortcut = None if inputs == outputs else nn.Sequential(*cls.unit(1, inputs, outputs)[:2])
        return BasicBlock(inputs, outputs, downsample=shortcut, dimension=3)


class TorchSparseParts:
    cat = staticmethod(torchsparse.cat)

    @staticmethod
    def unit(size: int, inputs: int, outputs: int, is_up: bool = False) -> list[nn.Module]:
        conv = spnn.Conv3d(inputs, outputs, size, stride=2 if size == 2 else 1, transposed=is_up)
        return [conv, spnn.BatchNorm(outputs), spnn.ReLU(True)]

    class block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            unit = TorchSparseParts.unit
            self.net = nn.Sequential(*unit(3, inputs, outputs), *unit(3, outputs, outputs)[:2])
            self.shortcut = nn.Sequential(*unit(1, inputs, outputs)[:2] * (inputs != outputs))
            self.relu = spnn.ReLU(True)

        def forward(self, x: Any) -> Any:
            return self.relu(self.net(x) + self.shortcut(x))


class MinkUNet(nn.Module):
    """`trainable.MinkUNet`, with its parameters in the same order."""

    def __init__(self, parts: Any) -> None:
        super().__init__()
        unit, self._cat = parts.unit, parts.cat

        def blocks(inputs: int, outputs: int) -> list[nn.Module]:
            return [parts.block(inputs, outputs), parts.block(outputs, outputs)]

        self.stem = nn.Sequential(*unit(3, 4, 32), *unit(3, 32, 32))
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level in range(4):
            fine, coarse = WIDTHS[level : level + 2]
            self.down.append(nn.Sequential(*unit(2, fine, fine), *blocks(fine, coarse)))
            below, width = WIDTHS[4 + level : 6 + level]
            self.up.append(nn.Sequential(*unit(2, below, width, is_up=True)))
            self.merge.append(nn.Sequential(*blocks(width + WIDTHS[3 - level], width)))
        self.head = nn.Linear(WIDTHS[-1], 19)

    def forward(self, x: Any) -> Tensor:
        levels = [self.stem(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(self._cat([up(x), levels.pop()]))
        return self.head(x.F)


@torch.no_grad()
def copy_weights(source: nn.Module, target: nn.Module, reversed_sizes: set[int]) -> None:
    """The target numbers the taps of kernels of those sizes with x fastest."""
    for given, own in zip(source.parameters(), target.parameters(), strict=True):
        is_reversed = given.ndim == 5 and len(given) in reversed_sizes
        own.copy_((given.transpose(0, 2) if is_reversed else given).reshape(own.shape))


class Contender:
    def __init__(self, model: nn.Module, make_input: Callable[[], Any], device: str) -> None:
        self.model, self._make_input = model.to(device), make_input
        self._parameters, self._is_cuda = list(model.parameters()), device.startswith("cuda")

    def _run(self) -> Tensor:
        with torch.autocast("cuda", torch.float16, enabled=self._is_cuda):
            return self.model(self._make_input())

    def infer(self) -> Tensor:
        with torch.no_grad():
            return self._run()

    def train(self) -> Tensor:
        """Returns the gradient of the first norm's weight, which depends on every layer."""
        for parameter in self._parameters:
            parameter.grad = None
        (LOSS_SCALE * self._run().float().square().mean()).backward()
        return self._parameters[1].grad


def make_contenders(indices: Tensor, device: str) -> Iterator[tuple[str, Contender]]:
    torch.manual_seed(0)
    features, own = torch.randn(len(indices), 4).to(device), trainable.MinkUNet(None)
    for name, parts, tensor_type, reversed_sizes in [
        ("pumice.torch", None, pt.SparseTensor, set()),
        ("pumice.minkowski", MinkowskiParts, ME.SparseTensor, {2, 3}),
        ("pumice.torchsparse", TorchSparseParts, torchsparse.SparseTensor, {3}),
    ]:
        model = own if parts is None else MinkUNet(parts)
        copy_weights(own, model, reversed_sizes)
        yield name, Contender(model, lambda make=tensor_type: make(features, indices), device)


def compare(indices: Tensor, device: str, runs: int) -> None:
    contenders = dict(make_contenders(indices.to(device), device))
    title = f"MinkUNet, {len(indices):,} voxels, on {device}, maps rebuilt"
    heading(title, "Front end", "Pass", "Wall, ms", "Ratio", f"Within {TARGET}", "Difference")
    for label, method in [("training", "train"), ("inference", "infer")]:
        for contender in contenders.values():
            contender.model.train(method == "train")
        calls = {name: getattr(contender, method) for name, contender in contenders.items()}
        results = [call().clone() for call in calls.values()]
        times = wall_times(calls, device, runs)
        for name, time, result in zip(calls, times, results, strict=True):
            ratio, error = time / times[0], relative_error(result, results[0])
            row(name, label, time / 1000, ratio, "yes" if ratio <= TARGET else "no", f"{error:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scans", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--frames", type=int, default=1, help="how many make the batch")
    parser.add_argument("--voxels", type=int, help="keeps only the first so many")
    parser.add_argument("--runs", type=int, help="50 on CUDA, else 3")
    arguments = parser.parse_args()
    voxels = workloads.kitti(arguments.scans, arguments.frames)[: arguments.voxels]
    runs = arguments.runs or (50 if arguments.device.startswith("cuda") else 3)
    compare(torch.from_numpy(voxels), arguments.device, runs)


if __name__ == "__main__":
    main()
