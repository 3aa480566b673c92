"""Lists of voxels, and the windows that lead from one to another."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import torch

from pumice._core import torch_engine as core

PerAxis: TypeAlias = int | Sequence[int]

# How many layers in a row inverse convolutions can undo. Without a limit, a loop such as
# `state = conv(state)` would keep the voxels and the kernel map of every step.
_MOST_UNDONE = 32


def per_axis(name: str, value: Any, dims: int) -> tuple[int, ...]:
    is_list = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    values = tuple(map(operator.index, value)) if is_list else (operator.index(value),) * dims
    if len(values) != dims:
        raise ValueError(f"{name} has {len(values)} values; expected one number or {dims}")
    return values


class Window(NamedTuple):
    kind: Literal["submanifold", "strided", "transposed"]
    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    by_cells: bool = False
    # How the taps are numbered in the weight. A model file has the last axis fastest.
    first_axis_fastest: bool = False
    # If there are any, the layer has only these taps, in this order.
    taps: tuple[int, ...] = ()


class Origin(NamedTuple):
    """The layer that made a list of voxels."""

    inputs: "Sites"
    window: Window


class Sites:
    """An immutable list of voxels, whose coordinates cache its kernel maps. It refers only to
    earlier lists, so that no cycle keeps device memory until the next garbage collection."""

    __slots__ = ("_history", "coordinates", "extent", "rows")

    def __init__(self, coordinates: core.Coordinates, origin: Origin | None = None) -> None:
        self.coordinates = coordinates
        self.rows = coordinates.rows
        self.extent = coordinates.extent
        # The inputs and the window of each layer that led here, the latest last.
        self._history: tuple[tuple[core.Coordinates, Window], ...] = ()
        if origin is not None:
            latest = origin.inputs.coordinates, origin.window
            self._history = (*origin.inputs._history, latest)[-_MOST_UNDONE:]

    @property
    def origin(self) -> Origin | None:
        if not self._history:
            return None
        coordinates, window = self._history[-1]
        inputs = Sites(coordinates)
        inputs._history = self._history[:-1]
        return Origin(inputs, window)

    def is_same(self, other: "Sites") -> bool:
        return self.coordinates.is_same(other.coordinates)

    def has_same_rows(self, other: "Sites") -> bool:
        """Waits for the device, unless both are one list."""
        if self.is_same(other):
            return True
        alike = self.rows == other.rows and self.extent == other.extent
        return alike and torch.equal(self.copy_indices(), other.copy_indices())

    def after(self, window: Window) -> "Sites":
        """The voxels that a strided or transposed layer makes of these. Waits for the device."""
        return Sites(self.coordinates.new_voxels(*window[:-1]), Origin(self, window))

    def find(self, cells: torch.Tensor) -> torch.Tensor:
        """For int32 [..., 1 + dims], the first row that holds each cell, or -1."""
        rows = cast(torch.Tensor, self.coordinates.find(cells.reshape(-1, cells.shape[-1])))
        return rows.view(cells.shape[:-1])

    def copy_indices(self) -> torch.Tensor:
        return self.coordinates.copy_indices()

    def count_batches(self) -> int:
        return int(self.copy_indices()[:, 0].max()) + 1 if self.rows else 0

    def to(self, device: torch.device) -> "Sites":
        if device == torch.device(self.coordinates.device):
            return self
        origin = self.origin
        origin = origin and Origin(origin.inputs.to(device), origin.window)
        return make_sites(self.copy_indices().to(device), self.extent, origin)

    def __reduce__(self) -> tuple[Any, ...]:
        return make_sites, (self.copy_indices(), self.extent, self.origin)

    def __deepcopy__(self, memo: object) -> "Sites":
        return self


def make_sites(indices: torch.Tensor, extent: Sequence[int], origin: Origin | None = None) -> Sites:
    return Sites(core.Coordinates.make(indices, extent), origin)
