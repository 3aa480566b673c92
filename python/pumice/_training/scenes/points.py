"""What a generated scene is made of."""

from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pumice._training.dice import Floats

_T = TypeVar("_T", float, Floats)


class Kind(IntEnum):
    """What a generated point lies on. `Classes.targets` says which classes each may have."""

    UNKNOWN = 0
    GROUND = 1
    VEGETATION = 2
    BUILDING = 3
    # Cars, fences, poles, wires and stray returns.
    CLUTTER = 4
    BRIDGE = 5


class Points(NamedTuple):
    """Positions [N, 3] in metres. A label is a `Kind`, or `len(Kind)` plus a class's index."""

    positions: Floats
    labels: NDArray[np.int16]

    def select(self, rows: NDArray[Any]) -> "Points":
        return Points(self.positions[rows], self.labels[rows])


def join(parts: list[Points]) -> Points:
    return Points(
        np.concatenate([part.positions for part in parts]),
        np.concatenate([part.labels for part in parts]),
    )


def unlabel_lone_roofs(labels: NDArray[np.int16], kinds: NDArray[np.int16]) -> None:
    """With no ground in sight, nothing tells a roof from a field."""
    is_building = kinds == Kind.BUILDING
    if is_building.sum() > 15 * np.sum(kinds == Kind.GROUND):
        labels[is_building] = Kind.UNKNOWN


def touches(positions: Floats, others: Floats, reach: float) -> NDArray[np.bool_]:
    """Whether each position has one of `others` within about `reach`, along every axis."""

    def cells(places: Floats) -> NDArray[np.int64]:
        x, y, z = np.moveaxis(np.floor(places / reach).astype(np.int64), -1, 0)
        keys: NDArray[np.int64] = (x << 40) + (y << 20) + z
        return keys

    corners = np.array(list(product((-reach / 2, reach / 2), repeat=3)), np.float32)
    return np.isin(cells(positions[:, None] + corners), cells(others)).any(axis=1)


def turned(x: _T, y: _T, angle: float) -> tuple[_T, _T]:
    """The coordinates along and across the direction `angle`."""
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return x * cos + y * sin, y * cos - x * sin
