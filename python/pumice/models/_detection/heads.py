"""What all heads have in common: many small branches on one input, and then boxes."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor, nn

import pumice.torch as pt
from pumice._engine.detection import find_boxes
from pumice._engine.layers import move_channels

_T = TypeVar("_T")

Plane: TypeAlias = Tensor | pt.SparseTensor
# For each head, something of each branch, by its name.
ByBranch: TypeAlias = list[dict[str, _T]]

# OpenPCDet's overlap takes a corner within a centimetre of another box to be inside it.
_CORNER_MARGIN = 0.01
# A merged last layer multiplies zeros, which is free while it fits in one tile of a contraction.
_MOST_MERGED_OUTPUTS = 32
_MOST_MERGED_WIDTH = 4096
# Whole vectors of channels are written fastest.
_CHANNEL_MULTIPLE = 8


@dataclass(frozen=True)
class Group:
    """Classes whose boxes suppress each other, and the most boxes before and after that."""

    classes: Sequence[int]
    iou: float
    candidates: int
    boxes: int
    # A centre's final score must exceed this.
    threshold: float | None = None

    def attributes(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


class Head(pt.Module):
    """A subclass lists its branches, and says what their channels mean."""

    op: str
    shared_conv: nn.Module
    groups: Sequence[Group]

    def branches(self) -> ByBranch[nn.Module]:
        raise NotImplementedError

    def describe(self, columns: ByBranch[range], plane: Plane) -> dict[str, Any]:
        """The op's attributes, given the columns of the logits that each branch fills."""
        raise NotImplementedError

    def forward(self, x: Plane) -> ByBranch[Any]:
        x = self.shared_conv(x)
        return [{name: branch(x) for name, branch in head.items()} for head in self.branches()]

    def decode(self, outputs: ByBranch[Any]) -> Tensor:
        keys = [(index, name) for index, head in enumerate(self.branches()) for name in head]
        parts = [outputs[index][name] for index, name in keys]
        columns = _lay_out(self.branches(), [[key] for key in keys], 1)
        return self.find_boxes(parts, columns)

    def find_boxes(self, parts: Sequence[Any], columns: ByBranch[range]) -> Tensor:
        attributes = self.describe(columns, parts[0])
        attributes["groups"] = [group.attributes() for group in self.groups]
        attributes["corner_margin"] = _CORNER_MARGIN
        if isinstance(parts[0], pt.SparseTensor):
            x = pt.cat(parts)
            return find_boxes(self.op, attributes, x.features, x._sites, x.batch_size)
        logits = move_channels(torch.cat(list(parts), 1), False)
        return find_boxes(self.op, attributes, logits, None, len(logits))


class MergedHead(nn.Module):
    """A head for inference, with copies of its branches merged into a few wide ones. It gives the
    boxes."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head
        branches = head.branches()
        bundles = list(_bundle(branches))
        self.columns = _lay_out(branches, bundles, _CHANNEL_MULTIPLE)
        self.merged = nn.ModuleList(
            _merge([branches[index][name] for index, name in bundle]) for bundle in bundles
        )

    def forward(self, x: Plane) -> Tensor:
        x = self.head.shared_conv(x)
        return self.head.find_boxes([branch(x) for branch in self.merged], self.columns)


def _convs(branch: nn.Module) -> list[Any]:
    return [m for m in branch.modules() if isinstance(m, nn.Conv2d | pt.SubmanifoldConv)]


def _lay_out(
    branches: ByBranch[nn.Module], bundles: Iterable[Sequence[tuple[int, str]]], multiple: int
) -> ByBranch[range]:
    """Each bundle starts at a multiple of columns."""
    columns: ByBranch[range] = [{} for _ in branches]
    end = 0
    for bundle in bundles:
        for index, name in bundle:
            start, end = end, end + _convs(branches[index][name])[-1].out_channels
            columns[index][name] = range(start, end)
        end += -end % multiple
    return columns


def _bundle(branches: ByBranch[nn.Module]) -> Iterator[list[tuple[int, str]]]:
    """Runs of branches that are to be merged. Within a head, those of one depth are alike."""
    convs = {(i, name): _convs(b) for i, head in enumerate(branches) for name, b in head.items()}
    by_depth = sorted(convs, key=lambda key: len(convs[key]))
    for depth, keys in itertools.groupby(by_depth, lambda key: len(convs[key])):
        bundle: list[tuple[int, str]] = []
        for key in keys:
            width, outputs = (
                sum(convs[member][layer].out_channels for member in [*bundle, key])
                for layer in (0, -1)
            )
            is_full = width > _MOST_MERGED_WIDTH or (depth > 1 and outputs > _MOST_MERGED_OUTPUTS)
            if bundle and is_full:
                yield bundle
                bundle = []
            bundle.append(key)
        yield bundle


@torch.no_grad()
def _merge(branches: Sequence[nn.Module]) -> nn.Module:
    """One branch whose output is those of all side by side, and then zeros."""
    merged = copy.deepcopy(branches[0])
    first, last = _convs(merged)[0], _convs(merged)[-1]
    for module, *parts in zip(*(branch.modules() for branch in [merged, *branches]), strict=True):
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            for name in "weight", "bias", "running_mean", "running_var":
                getattr(module, name).data = torch.cat([getattr(part, name) for part in parts])
        elif isinstance(module, nn.Conv2d | pt.SubmanifoldConv):
            _merge_convs(module, parts, module is first, module is last)
    return merged


def _merge_convs(merged: Any, convs: Sequence[Any], is_first: bool, is_last: bool) -> None:
    # These axes are moved to the back, as [..., in, out].
    axes = (1, 0) if isinstance(merged, nn.Conv2d) else (-2, -1)
    weights = [conv.weight.movedim(axes, (-2, -1)) for conv in convs]
    if is_last and not is_first:
        inputs, count = weights[0].shape[-2], len(weights)
        weights = [
            nn.functional.pad(weight, (0, 0, i * inputs, (count - 1 - i) * inputs))
            for i, weight in enumerate(weights)
        ]
    weight = torch.cat(weights, -1)
    padding = 0, -weight.shape[-1] % _CHANNEL_MULTIPLE if is_last else 0
    merged.groups = 1 if is_first or is_last else len(convs)
    merged.out_channels = weight.shape[-1] + padding[1]
    merged.weight.data = nn.functional.pad(weight, padding).movedim((-2, -1), axes).contiguous()
    if merged.bias is not None:
        merged.bias.data = nn.functional.pad(torch.cat([conv.bias for conv in convs]), padding)
