"""The sparse U-Net that `pumice train` trains."""

from torch import nn

import pumice.torch as pt

FEATURES = ["offset", "constant"]
# A voxel's side over its height. The first stride makes the voxels cubes.
FLATNESS = 2
WIDTHS = (32, 48, 64, 96, 96, 96)
COLUMN = 9
TOP_BLOCKS = 2


def _normalized(layer: nn.Module, width: int) -> list[nn.Module]:
    return [layer, nn.BatchNorm1d(width), nn.ReLU()]


def _conv(inputs: int, width: int, size: int | tuple[int, ...] = 3) -> list[nn.Module]:
    return _normalized(pt.SubmanifoldConv(inputs, width, size, bias=False), width)


def _block(width: int, column: int) -> nn.Module:
    """A column's convolution joins a roof or a crown to the ground far below it, which a cube's
    would reach only at a much coarser level. It adds nothing to a tile's margin."""
    vertical = _conv(width, width, (1, 1, column)) if column else []
    return pt.Residual(pt.Sequential(*_conv(width, width), *vertical, *_conv(width, width)))


def _level(depth: int) -> pt.Sequential:
    """One level, which holds all the coarser ones."""
    width = WIDTHS[depth]
    if depth == len(WIDTHS) - 1:
        return pt.Sequential(*(_block(width, COLUMN * (i == 0)) for i in range(TOP_BLOCKS)))
    coarser, stride = WIDTHS[depth + 1], (2, 2, 2 if depth else 2 * FLATNESS)
    inner = pt.Sequential(
        *_normalized(pt.StridedConv(width, coarser, stride, stride, bias=False), coarser),
        _level(depth + 1),
        *_normalized(pt.InverseConv(coarser, width, stride, bias=False), width),
    )
    encode = _block(width, COLUMN if depth else 0)
    return pt.Sequential(
        encode, pt.Residual(inner), pt.Residual(pt.Sequential(*_conv(width, width)))
    )


def make_network(classes: int) -> pt.Sequential:
    width = WIDTHS[0]
    return pt.Sequential(*_conv(4, width), *_level(0), nn.Linear(width, classes))
