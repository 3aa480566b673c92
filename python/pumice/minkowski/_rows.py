"""Lists of voxels and of points, and their keys."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from pumice._engine import cells as cell_ops
from pumice._engine.cells import Distinct, batch_first
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import Sites, make_sites

Stride: TypeAlias = tuple[int, ...]
Name: TypeAlias = tuple[Stride, str]


class CoordinateMapKey:
    """A tensor stride and a string. Given only a number of columns, it is not yet set."""

    def __init__(self, tensor_stride: int | Sequence[int], string_id: str = "") -> None:
        self._name: Name | None = None
        if isinstance(tensor_stride, int):
            self._columns = tensor_stride
        else:
            self.set_key(tensor_stride, string_id)

    def set_key(self, tensor_stride: Any, string_id: str | None = None) -> None:
        stride, text = tensor_stride if string_id is None else (tensor_stride, string_id)
        self._name, self._columns = (tuple(map(int, stride)), text), len(stride) + 1

    def is_key_set(self) -> bool:
        return self._name is not None

    def get_key(self) -> tuple[list[int], str]:
        if self._name is None:
            raise ValueError("the coordinate map key is not set")
        return list(self._name[0]), self._name[1]

    def get_tensor_stride(self) -> list[int]:
        return self.get_key()[0]

    def get_coordinate_size(self) -> int:
        return self._columns

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CoordinateMapKey) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        if self._name is None:
            return "coordinate map key: not set"
        stride, text = self.get_key()
        return f"coordinate map key:{stride}" + (f":{text}" if text else "")


class Rows:
    """What a key names."""

    sites: Sites
    coordinates: Tensor

    def __init__(self, name: Name) -> None:
        self.name, self.stride = name, name[0]

    @property
    def key(self) -> CoordinateMapKey:
        return CoordinateMapKey(*self.name)

    def split_batches(self, count: int) -> list[Tensor]:
        """The rows of each batch, in order."""
        batches = self.sites.copy_indices()[:, 0]
        sizes = torch.bincount(batches, minlength=count).tolist()
        return list(torch.split(batches.argsort(stable=True), sizes))


class Grid(Rows):
    """Distinct voxels. Their cells are the coordinates over the tensor stride. With a stride of 0,
    there is one for each batch."""

    def __init__(self, name: Name, sites: Sites) -> None:
        self.name, self.stride, self.sites = name, name[0], sites

    @functools.cached_property
    @uncompiled
    def coordinates(self) -> Tensor:  # type: ignore[override]
        return cell_ops.to_coordinates(self.sites.copy_indices(), self.stride)

    def find_corners(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """For each position, the rows at the corners of its cell or -1, and their weights in a
        linear interpolation. Both are [positions, 2 ** dimension]."""
        if positions.shape[1:] != (1 + len(self.stride),) or 0 in self.stride:
            raise ValueError(
                f"cannot interpolate at coordinates of shape {list(positions.shape)} on voxels of "
                f"stride {list(self.stride)}; expected [points, {1 + len(self.stride)}]"
            )
        exact = positions.detach().to(torch.promote_types(positions.dtype, torch.float32))
        scaled = (exact / batch_first(self.stride, exact))[:, None, 1:]
        corners = list_corners(exact, self.stride)
        return self.sites.find(corners), (1 - (scaled - corners[..., 1:]).abs()).prod(2)


class Field(Rows):
    """Points, several of which may lie in one voxel."""

    def __init__(self, name: Name, coordinates: Tensor) -> None:
        super().__init__(name)
        self.coordinates = coordinates
        # For each grid that was made of the points, how; None if each has a voxel to itself.
        self.merges: dict[Name, Distinct | None] = {}

    @functools.cached_property
    def sites(self) -> Sites:  # type: ignore[override]
        return make_sites(self.cells((1,) * len(self.stride)), [])

    def cells(self, stride: Stride) -> Tensor:
        exact = self.coordinates
        return floor_cells(exact.float() if exact.is_floating_point() else exact, stride)

    def find_rows(self, grid: Grid) -> Tensor:
        """Each point's row of the grid, or -1."""
        if grid.name in self.merges:
            return complete(self.merges[grid.name], grid).inverse
        return grid.sites.find(self.cells(grid.stride)).long()


def floor_cells(coordinates: Tensor, stride: Stride) -> Tensor:
    """The int32 cell that holds each point. With a stride of 0, that of its batch."""
    batches, positions = torch.split(coordinates.detach(), [1, len(stride)], 1)
    if 0 in stride:
        positions = torch.zeros_like(positions)
    elif max(stride) > 1:
        positions = positions.div(positions.new_tensor(stride), rounding_mode="floor")
    return to_int32(torch.cat([batches.round(), positions], 1))


def to_int32(coordinates: Tensor) -> Tensor:
    """Rounds down. Unless they are int32 already, it waits to check the range."""
    if coordinates.dtype == torch.int32:
        return coordinates
    whole = coordinates.floor() if coordinates.is_floating_point() else coordinates
    narrow = whole.int()
    if (is_lost := narrow != whole).any():
        raise ValueError(f"got the coordinate {coordinates[is_lost][0]}; expected what int32 holds")
    return narrow


def list_corners(positions: Tensor, stride: Stride) -> Tensor:
    """int32 [positions, 2 ** dimension, 1 + dimension]: the corners of each position's cell."""
    cells = floor_cells(positions, stride)
    return cells[:, None] + cells.new_tensor([*itertools.product([0], *[[0, 1]] * len(stride))])


def complete(merge: Distinct | None, grid: Rows) -> Distinct:
    if merge is not None:
        return merge
    rows = torch.arange(grid.sites.rows, device=grid.sites.coordinates.device)
    return Distinct(rows, rows)
