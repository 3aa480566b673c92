"""A kernel's shape, and its taps in MinkowskiEngine's order."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from pumice._engine.sites import Window, per_axis
from pumice.minkowski._options import RegionType

Offsets: TypeAlias = list[tuple[int, ...]]

_MOST_TAPS = 4096


class KernelGenerator:
    """A box, a cross, or the `region_offsets` [taps, dimension], which count in tensor strides."""

    def __init__(
        self,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: Tensor | None = None,
        expand_coordinates: bool = False,
        axis_types: Any = None,
        dimension: Any = -1,
    ) -> None:
        if dimension not in (1, 2, 3, 4):
            raise ValueError(f"dimension is {dimension}; expected 1 to 4")
        self.dimension, self.region_type = int(dimension), RegionType(region_type)
        self.kernel_size = list(per_axis("kernel_size", kernel_size, dimension))
        self.kernel_stride = list(per_axis("stride", stride, dimension))
        self.kernel_dilation = list(per_axis("dilation", dilation, dimension))
        if min(self.kernel_stride + self.kernel_dilation) < 1:
            raise ValueError(f"got stride={stride} and dilation={dilation}; expected at least 1")
        self.region_offsets = torch.as_tensor([] if region_offsets is None else region_offsets)
        self.axis_types, self.expand_coordinates = axis_types, expand_coordinates
        self.kernel_volume = get_kernel_volume(
            self.region_type, self.kernel_size, self.region_offsets, axis_types, dimension
        )
        self.requires_strided_coordinates = set(self.kernel_stride) == {1}

    def get_kernel(self, tensor_stride: Any, is_transpose: bool) -> tuple[RegionType, Tensor, int]:
        return self.region_type, self.region_offsets.int(), self.kernel_volume

    def __repr__(self) -> str:
        return (
            f"KernelGenerator(kernel_size={self.kernel_size}, kernel_stride={self.kernel_stride}, "
            f"kernel_dilation={self.kernel_dilation}, region_type={self.region_type.name})"
        )


def get_kernel_volume(
    region_type: RegionType,
    kernel_size: Sequence[int],
    region_offset: Tensor | None,
    axis_types: Any,
    dimension: int,
) -> int:
    has_offsets = region_offset is not None and region_offset.numel() > 0
    if region_type == RegionType.CUSTOM:
        if region_offset is None or not has_offsets or region_offset.shape[1:] != (dimension,):
            raise ValueError(f"a CUSTOM region needs region_offsets of shape [taps, {dimension}]")
        if region_offset.is_floating_point():
            raise TypeError(f"region_offsets is {region_offset.dtype}; expected integers")
        return len(region_offset)
    if min(kernel_size) < 1:
        raise ValueError(f"kernel_size is {list(kernel_size)}; expected at least 1")
    if region_type == RegionType.HYPER_CROSS:
        if math.prod(kernel_size) % 2 == 0:
            raise ValueError(f"kernel_size is {list(kernel_size)}; a HYPER_CROSS needs odd sizes")
        return sum(kernel_size) - dimension + 1
    if has_offsets or axis_types is not None:
        raise ValueError("a HYPER_CUBE takes no region_offsets or axis_types; use a CUSTOM region")
    return math.prod(kernel_size)


def list_offsets(kernel: KernelGenerator) -> Offsets:
    """Each tap's offset, before dilation."""
    if kernel.region_type == RegionType.CUSTOM:
        return list(map(tuple, kernel.region_offsets.tolist()))
    if kernel.region_type == RegionType.HYPER_CUBE:
        spans = [range(-_before(size), size - _before(size)) for size in kernel.kernel_size]
        return [offset[::-1] for offset in itertools.product(*spans[::-1])]
    centre = (0,) * kernel.dimension
    return [centre] + [
        (*centre[:axis], step, *centre[axis + 1 :])
        for axis, size in enumerate(kernel.kernel_size)
        for step in [*range(1, size // 2 + 1), *range(-(size // 2), 0)]
    ]


def make_window(kernel: KernelGenerator, is_transposed: bool, expands: bool) -> Window:
    size, taps = kernel.kernel_size, []
    before = list(map(_before, size))
    is_box = kernel.region_type == RegionType.HYPER_CUBE
    if not is_box:
        offsets = list_offsets(kernel)
        before = [max(-min(steps), 0) for steps in zip(*offsets, strict=True)]
        size = [low + max(*steps, 0) + 1 for low, *steps in zip(before, *offsets, strict=True)]
        for offset in offsets:
            tap = 0
            for step, low, length in zip(offset, before, size, strict=True):
                tap = tap * length + step + low
            taps.append(tap)
    if math.prod(size) > _MOST_TAPS:
        raise ValueError(f"the kernel's box is {size}; the limit is {_MOST_TAPS} cells")
    return Window(
        "transposed" if is_transposed else "strided",
        tuple(size),
        tuple(kernel.kernel_stride),
        tuple(low * step for low, step in zip(before, kernel.kernel_dilation, strict=True)),
        tuple(kernel.kernel_dilation),
        by_cells=not is_transposed and not expands,
        first_axis_fastest=is_box and math.prod(size) > 1,
        taps=tuple(taps),
    )


def _before(size: int) -> int:
    """An even kernel starts at its output, and an odd one is centred on it."""
    return size // 2 if size % 2 else 0
