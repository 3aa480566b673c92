"""The two shapes of which everything above the ground is made, and where rays meet them."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.points import Kind, turned

Rows: TypeAlias = NDArray[np.intp]


class Box(NamedTuple):
    """A rectangle on the map. Its length lies in the direction `yaw`."""

    x: float
    y: float
    length: float
    width: float
    yaw: float = 0

    def part(self, along: float, across: float, length: float, width: float) -> "Box":
        """A rectangle whose centre is given in this one's own axes."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        x, y = self.x + along * cos - across * sin, self.y + along * sin + across * cos
        return Box(x, y, length, width, self.yaw)

    def on_map(self, along: Floats, across: Floats) -> tuple[Floats, Floats]:
        """The x and y of places that are given in its own axes."""
        x, y = turned(along, across, -self.yaw)
        return x + self.x, y + self.y

    def grown(self, margin: float) -> "Box":
        return Box(self.x, self.y, self.length + 2 * margin, self.width + 2 * margin, self.yaw)

    def crosswise(self) -> "Box":
        """The same rectangle, with its length and its width exchanged."""
        return Box(self.x, self.y, self.width, self.length, self.yaw + math.pi / 2)

    def lengthwise(self) -> "Box":
        return self if self.length >= self.width else self.crosswise()

    def bounds(self) -> tuple[float, float, float, float]:
        """The centre, and half the extent in x and in y."""
        cos, sin = abs(math.cos(self.yaw)) / 2, abs(math.sin(self.yaw)) / 2
        half_x, half_y = self.length * cos + self.width * sin, self.length * sin + self.width * cos
        return self.x, self.y, half_x, half_y


class Solid(NamedTuple):
    """A convex block. From `eaves`, a roof may rise inwards from each side, as far as `top`."""

    box: Box
    bottom: float
    top: float
    kind: Kind = Kind.BUILDING
    eaves: float = 0
    # The gradients from the two ends and then the two sides. 0 makes that wall reach the roof.
    pitches: tuple[float, float, float, float] = (0, 0, 0, 0)
    roughness: float = 0
    # The share of the pulses that come back from it.
    echo: float = 1
    # The share of the pulses that pass through it.
    glazing: float = 0


class Crowns(NamedTuple):
    """Ellipsoids of foliage, in which a ray goes `free_path` metres on average before a leaf."""

    x: Floats
    y: Floats
    z: Floats
    radius: Floats
    half_height: Floats
    free_path: Floats


class SolidHits(NamedTuple):
    rays: Rows
    solids: Rows
    z: Floats
    kinds: NDArray[np.int16]
    is_wall: NDArray[np.bool_]
    has_echo: NDArray[np.bool_]


class Rays:
    """Parallel rays that end at given points. `lean` is their run in x and y for a metre's rise."""

    def __init__(self, ends: Floats, lean: tuple[float, float]) -> None:
        self.lean = lean
        self.end_z: Floats = np.ascontiguousarray(ends[:, 2])
        # Each ray is known by where it passes z = 0.
        self.x: Floats = ends[:, 0] - lean[0] * self.end_z
        self.y: Floats = ends[:, 1] - lean[1] * self.end_z
        self._low = float(self.x.min()), float(self.y.min())
        extent = float(self.x.max()) - self._low[0], float(self.y.max()) - self._low[1]
        self._cell = max(math.sqrt(extent[0] * extent[1] / len(ends)), max(extent) / 2000, 0.5)
        self._shape = int(extent[0] / self._cell) + 2, int(extent[1] / self._cell) + 2
        cells = self._index(self.x, 0) * self._shape[1] + self._index(self.y, 1)
        self._order = np.argsort(cells, kind="stable")
        self._starts = np.r_[0, np.bincount(cells, minlength=math.prod(self._shape)).cumsum()]

    def at(self, rays: Rows, z: Floats) -> Floats:
        x, y = self.x[rays] + self.lean[0] * z, self.y[rays] + self.lean[1] * z
        return np.column_stack([x, y, z])

    def hit_solids(self, solids: list[Solid], dice: Dice) -> SolidHits:
        """The first solid that each ray meets, for the rays that meet one."""
        rows = [(*s.box, *s[1:5], *s.pitches, s.roughness, s.echo, s.glazing) for s in solids]
        table = np.array(rows, np.float32).reshape(-1, 16).T.copy()
        x, y, length, width, yaw, bottom, top, kind, eaves, *pitches, roughness, echo, glazing = (
            table
        )
        cos, sin = np.cos(yaw), np.sin(yaw)
        half_x = (length * abs(cos) + width * abs(sin)) / 2
        half_y = (length * abs(sin) + width * abs(cos)) / 2
        ray, solid = self._near(x, y, half_x, half_y, bottom, top)
        from_x, from_y = self.x[ray] - x[solid], self.y[ray] - y[solid]

        roof, leaves = top[solid], np.maximum(bottom[solid], self.end_z[ray])
        wall = np.full_like(roof, np.inf)
        axes = (cos, sin, length / 2, pitches[:2]), (-sin, cos, width / 2, pitches[2:])
        for axis_x, axis_y, half, slopes in axes:
            start = from_x * axis_x[solid] + from_y * axis_y[solid]
            run = self.lean[0] * axis_x + self.lean[1] * axis_y
            rise = (1 / np.where(abs(run) < 1e-6, 1e-6, run))[solid]
            middle, spread = -start * rise, half[solid] * abs(rise)
            wall, leaves = np.minimum(wall, middle + spread), np.maximum(leaves, middle - spread)
            for side, pitch in zip((1, -1), slopes, strict=True):
                ridge = np.where(pitch > 0, eaves + pitch * half, np.inf)
                stretch = 1 / np.maximum(1 + side * pitch * run, 0.05)
                plane = (ridge[solid] - (side * pitch)[solid] * start) * stretch[solid]
                roof = np.minimum(roof, plane)
        enters = np.minimum(roof, wall)
        enters[(enters <= leaves) | dice.chances(len(solid), glazing[solid])] = -np.inf
        highest = self.end_z.copy()
        np.maximum.at(highest, ray, enters)
        pair_of_ray = np.full(len(highest), -1)
        firsts = np.flatnonzero(enters == highest[ray])
        np.maximum.at(pair_of_ray, ray[firsts], firsts)
        pairs = pair_of_ray[pair_of_ray >= 0]
        solid = solid[pairs]
        z = enters[pairs] + roughness[solid] * dice.normals(len(pairs))
        has_echo = dice.chances(len(pairs), echo[solid])
        is_wall = wall[pairs] < roof[pairs]
        return SolidHits(ray[pairs], solid, z, kind[solid].astype(np.int16), is_wall, has_echo)

    def hit_crowns(self, crowns: Crowns, dice: Dice) -> tuple[Rows, Floats]:
        """The ray and the height of each leaf that is met. A ray meets one in a crown at most."""
        x, y, z, radius, half_height, free_path = crowns
        ray, crown = self._near(x, y, radius, radius, z - half_height / 2, z + half_height / 2)
        u = self.x[ray] - (x - self.lean[0] * z)[crown]
        v = self.y[ray] - (y - self.lean[1] * z)[crown]
        # The ray is inside where a t^2 + 2 b t + c < 0, at the height t above the centre.
        a = (math.hypot(*self.lean) ** 2 + (radius / half_height) ** 2)[crown]
        b = u * self.lean[0] + v * self.lean[1]
        discriminant = b * b - a * (u * u + v * v - (radius**2)[crown])
        met = np.flatnonzero(discriminant > 0)
        root, a, b, ray, crown = np.sqrt(discriminant[met]), a[met], b[met], ray[met], crown[met]
        depth = free_path[crown] * dice.arrays.standard_exponential(len(met), np.float32)
        is_inside = depth < 2 * root / a
        return ray[is_inside], (z[crown] + (root - b) / a - depth)[is_inside]

    def _index(self, coordinates: Floats, axis: int) -> Rows:
        cells = np.clip((coordinates - self._low[axis]) / self._cell, 0, self._shape[axis] - 1)
        index: Rows = cells.astype(np.intp)
        return index

    def _near(
        self, x: Floats, y: Floats, half_x: Floats, half_y: Floats, bottom: Floats, top: Floats
    ) -> tuple[Rows, Rows]:
        """Pairs each upright box with the rays that may pass through it."""
        spans = []
        for axis, (centre, half) in enumerate([(x, half_x), (y, half_y)]):
            middle = centre - self.lean[axis] * (bottom + top) / 2
            reach = half + abs(self.lean[axis]) * (top - bottom) / 2
            spans.append((self._index(middle - reach, axis), self._index(middle + reach, axis) + 1))
        rows, box = _ranges(*spans[0])
        start, stop = (self._starts[rows * self._shape[1] + column[box]] for column in spans[1])
        places, run = _ranges(start, stop)
        return self._order[places], box[run]


def _ranges(starts: Rows, stops: Rows) -> tuple[Rows, Rows]:
    """The integers in each range, and the range that each comes from."""
    counts = np.maximum(stops - starts, 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owners)) + (starts + counts - counts.cumsum())[owners], owners
