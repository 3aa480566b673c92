"""The forms in which a model takes a cloud."""

import tempfile
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from pumice._core import io as _clouds
from pumice._io import Points, native_cloud, points_array, read_cloud, warn_if_transposed
from pumice._survey import Units, units_text

_Result = TypeVar("_Result", bound="_HasWarnings")

_SAMPLE_POINTS = 1024


class _HasWarnings(Protocol):
    @property
    def warnings(self) -> list[str]: ...


def run_on(
    run: Callable[[Any, str], _Result], points: Points, units: Units, stacklevel: int
) -> _Result:
    """Calls `run` with a native cloud or array and the units, and warns of any doubt about them.
    `stacklevel` is as the caller would give it to `warnings.warn`."""
    if hasattr(points, "point_format"):
        points = _from_laspy(points)
    if isinstance(points, np.ndarray) and points.dtype.names is not None:
        columns = {name: points[name] for name in points.dtype.names}
        points = {name: column for name, column in columns.items() if _is_field(column)}
    if isinstance(points, Mapping):
        cloud = native_cloud(points)
        result = run(cloud, units_text(units))
    else:
        array = points_array(points)
        result = run(array, units_text(units))
        warn_if_transposed(array, stacklevel=stacklevel + 2)
        cloud = _clouds.Cloud.from_array(array[:: len(array) // _SAMPLE_POINTS + 1, :3])
    for warning in [*cloud.unit_doubts(units_text(units)), *result.warnings]:
        warnings.warn(warning, stacklevel=stacklevel + 1)
    return result


def _from_laspy(points: Any) -> Points:
    """A whole file is read as `read_cloud` would, units too. Bare records give their fields."""
    if not hasattr(points, "header"):
        columns = {name: np.asarray(points[name]) for name in points.point_format.dimension_names}
        columns |= {axis: np.asarray(points[axis]) for axis in "xyz"}
        return {
            name: x for name, x in columns.items() if _is_field(x) and name not in ("X", "Y", "Z")
        }
    with tempfile.NamedTemporaryFile(suffix=".las") as file:
        points.write(file.name)
        return read_cloud(file.name)


def _is_field(column: NDArray[Any]) -> bool:
    """A record may also hold text or lists, which no model reads."""
    return column.dtype.kind in "biuf" and column.ndim == 1
