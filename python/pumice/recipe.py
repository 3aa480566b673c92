"""How points become a network's voxels. A model file stores its recipe, and runs it on the device.

Every triple here is x, y, z, whatever the order of the voxels' coordinates.
"""

import dataclasses
import functools
import json
import math
import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from pumice._core import Tensor
from pumice._core import model as _core
from pumice._io import Points
from pumice._points import run_on
from pumice._survey import Units

__all__ = ["Center", "Clip", "Crop", "Feature", "Recipe", "Scale", "Voxels"]

_KINDS = {"offset", "position", "color", "normal", "intensity", "time", "constant"}

_Anchor: TypeAlias = Literal["middle", "least"] | None


def _numbers(values: Any) -> Any:
    """Plain floats, which can be hashed and written as JSON. A list becomes a tuple."""
    if values is None:
        return None
    plain = np.asarray(values, np.float64).tolist()
    return tuple(plain) if isinstance(plain, list) else plain


def _integers(values: Any) -> Any:
    if values is None:
        return None
    return tuple(map(operator.index, values)) if np.ndim(values) else operator.index(values)


def _convert(item: Any, convert: Any, *names: str) -> None:
    for name in names:
        object.__setattr__(item, name, convert(getattr(item, name)))


def _stated(item: Any) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    fields = ((field, getattr(item, field.name)) for field in dataclasses.fields(item))
    return {field.name: value for field, value in fields if value != field.default}


@dataclass(frozen=True)
class Feature:
    """One or three input channels. A point's value is `raw / divisor + bias`, then its tanh.

    `name` is "position", "offset", "color" or "normal", which have three channels; "intensity",
    "time" or "constant"; or any other field of the cloud.

    `full_scale` is the raw value of full intensity or colour in the training data, such as 1 or
    255. A field of uint8 or uint16 is scaled to reach it, and a run warns of values on another
    scale. `fill` is the raw value where the cloud lacks the field, or that of a constant.
    """

    name: str
    _: KW_ONLY
    full_scale: float | None = None
    divisor: float = 1
    bias: float = 0
    tanh: bool = False
    fill: float | None = None

    def __post_init__(self) -> None:
        _convert(self, _numbers, "full_scale", "divisor", "bias", "fill")


@dataclass(frozen=True)
class Scale:
    """Multiplies the positions by one number, or by one for each axis."""

    factor: float | Sequence[float]

    def __post_init__(self) -> None:
        _convert(self, _numbers, "factor")


@dataclass(frozen=True)
class _Bounds:
    low: Sequence[float]
    high: Sequence[float]

    def __post_init__(self) -> None:
        _convert(self, _numbers, "low", "high")
        if np.shape(self.low) != (3,) or np.shape(self.high) != (3,):
            raise ValueError(f"{self} needs three lower and three upper bounds")


class Clip(_Bounds):
    """Moves each point that is outside a box to its nearest face. A bound may be infinite."""


class Crop(_Bounds):
    """Leaves out the points outside a box, which includes its faces. A bound may be infinite."""


@dataclass(frozen=True)
class Center:
    """Moves the middle or the least of the cloud's extent to 0. None leaves an axis as it is."""

    x: _Anchor = "middle"
    y: _Anchor = "middle"
    z: _Anchor = "least"


_Step: TypeAlias = Scale | Clip | Crop | Center


class Voxels(NamedTuple):
    """A cloud as a network gets it."""

    #: int32 [voxels, 4], batch first, sorted by cell along x, y and z.
    coordinates: Tensor
    #: float32 [voxels, channels].
    features: Tensor
    #: int32 [points]: each point's voxel, or -1 for one that is left out.
    rows: Tensor
    #: In the order of the coordinates. None for an unbounded grid.
    extent: tuple[int, ...] | None


@dataclass(frozen=True)
class Recipe:
    """A point's cell is `(position - origin) / voxel_size`, and a voxel holds its points' mean."""

    #: One number, or one for each axis.
    voxel_size: float | Sequence[float]
    #: The input's channels in order, as names or `Feature`s.
    features: Sequence[str | Feature]
    _: KW_ONLY
    #: The order of the coordinates' columns.
    axes: str = "xyz"
    #: The three lower bounds of the grid, which are its origin, and then the upper ones. A point
    #: outside its cells is left out.
    range: Sequence[float] | None = None
    #: For a grid without a range.
    origin: float | Sequence[float] | None = None
    #: Subtracts the cloud's least cell.
    shift: bool = False
    #: What the grid's extent has beyond the range's cells, or beyond the largest shifted cell.
    margin: int | Sequence[int] | None = None
    #: "nearest" takes a half to the even cell.
    rounding: Literal["floor", "nearest"] = "floor"
    #: That in which a cell is found.
    arithmetic: Literal["float64", "float32"] = "float64"
    #: Only so many of a voxel's points count, from the first.
    max_points: int | None = None
    #: Keeps only the voxels that appear first.
    max_voxels: int | None = None
    #: What happens to the points' positions before their cells are found.
    before: Sequence[_Step] = ()
    #: What happens to the voxels' feature "position" afterwards.
    after: Sequence[_Step] = ()

    def __post_init__(self) -> None:
        if isinstance(self.features, str):
            raise TypeError(
                f"Recipe: the features are the string '{self.features}'; expected a list"
            )
        features = (f if isinstance(f, Feature) else Feature(f) for f in self.features)
        object.__setattr__(self, "features", tuple(features))
        _convert(self, _numbers, "voxel_size", "range", "origin")
        _convert(self, _integers, "margin", "max_points", "max_voxels")
        _convert(self, tuple, "before", "after")
        _checked_file(self)

    @property
    def channels(self) -> int:
        return len(_checked_file(self).input_channels)

    @property
    def fields(self) -> list[str]:
        """The columns of an array of points after x, y and z. The optional ones are last."""
        file = _checked_file(self)
        return file.required_fields + file.optional_fields

    @property
    def extent(self) -> tuple[int, ...] | None:
        """The grid's, in the order of `axes`, if there is a range to fix it."""
        return self.voxelize(np.empty((0, 3 + len(self.fields)))).extent if self.range else None

    def voxelize(self, points: Points, device: str = "cpu", *, units: Units = None) -> Voxels:
        """The voxels that a model file with this recipe makes of the same points."""
        made = run_on(_runner(self, device).voxelize, points, units, stacklevel=2)
        return Voxels(made.coordinates, made.features, made.rows, tuple(made.extent) or None)

    def _metadata(self) -> dict[str, Any]:
        """The model file's keys, less their prefix."""
        details = _stated(self)
        details["features"] = [_feature_entry(feature) for feature in details["features"]]
        for key in details.keys() & {"before", "after"}:
            details[key] = [_step_entry(step) for step in details[key]]
        keys = {
            key: details.pop(key) for key in ("voxel_size", "features", "axes") if key in details
        }
        return {**keys, "recipe": details} if details else keys

    @staticmethod
    def _from_metadata(keys: dict[str, Any]) -> "Recipe":
        options = {**keys.pop("recipe", {}), **keys}
        options["features"] = [_feature_of(**entry) for entry in keys["features"]]
        for key in ("before", "after"):
            options[key] = [_step_of(**entry) for entry in options.get(key, ())]
        return Recipe(**options)


def _feature_entry(feature: Feature) -> dict[str, Any]:
    entry = _stated(feature)
    return {"kind": entry.pop("name") if feature.name in _KINDS else "field", **entry}


def _feature_of(kind: str, name: str | None = None, **options: Any) -> Feature:
    return Feature(name or kind, **options)


def _step_entry(step: _Step) -> dict[str, Any]:
    match step:
        case Scale():
            return {"kind": "scale", "factor": step.factor}
        case Center():
            return {"kind": "center", **{axis: at for axis, at in vars(step).items() if at}}
        case Clip() | Crop():
            return {
                "kind": "clip" if isinstance(step, Clip) else "crop",
                "low": [None if bound == -math.inf else bound for bound in step.low],
                "high": [None if bound == math.inf else bound for bound in step.high],
            }
    raise TypeError(f"Recipe: got the step {step!r}; expected a Scale, Clip, Crop or Center")


def _step_of(kind: str, **entry: Any) -> _Step:
    if kind == "scale":
        return Scale(**entry)
    if kind == "center":
        return Center(*(None if entry.get(axis) == "none" else entry.get(axis) for axis in "xyz"))
    low = [-math.inf if bound is None else bound for bound in entry["low"]]
    high = [math.inf if bound is None else bound for bound in entry["high"]]
    return (Clip if kind == "clip" else Crop)(low, high)


def _checked_file(recipe: Recipe) -> _core.Model:
    """A model with the recipe and no layers, so that the library alone checks and runs recipes."""
    metadata = {"version": 1, **recipe._metadata(), "graph": {"nodes": [], "outputs": ["input"]}}
    try:
        texts = [(f"pumice.{key}", json.dumps(x, allow_nan=False)) for key, x in metadata.items()]
        return _core.Model.make(texts, [])
    except (OSError, ValueError) as error:
        raise ValueError(f"Recipe: {str(error).removeprefix('the recipe: ')}") from None


@functools.lru_cache(16)
def _runner(recipe: Recipe, device: str) -> _core.Runner:
    return _core.Runner.make(_checked_file(recipe), device, "float32")
