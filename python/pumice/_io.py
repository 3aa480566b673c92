"""Array and point-cloud files."""

import warnings
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import io as _core
from pumice._masks import masked_as_nan

Points: TypeAlias = ArrayLike | Tensor | Mapping[str, ArrayLike | Tensor]


class PointCloud(MutableMapping[str, NDArray[Any]]):
    """A dict of fields, each a NumPy array with a value for each point, and what their file said.

    It is made from a dict of columns, a structured array, an [N, 3 or more] array of x, y, z and
    intensity, or another cloud. The values are shared where they can be. Masked floats become NaN.
    """

    def __init__(self, points: Points) -> None:
        metadata = points._metadata.copy() if isinstance(points, PointCloud) else _core.Metadata()
        self._metadata: _core.Metadata = metadata
        self._fields: dict[str, NDArray[Any]] = {}
        self.comments: list[str] = list(points.comments) if isinstance(points, PointCloud) else []
        if isinstance(points, np.ndarray) and points.dtype.names is not None:
            points = {name: points[name] for name in points.dtype.names}
        if not isinstance(points, Mapping):
            array = points_array(points)
            points = _core.Cloud.from_array(array).fields()
            warn_if_transposed(array, stacklevel=3)
        for name, values in points.items():
            self[name] = values

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._fields[name]

    def __setitem__(self, name: str, values: ArrayLike | Tensor) -> None:
        array = _column(name, values).numpy()
        if array.ndim != 1:
            raise ValueError(f"field {name!r} has shape {array.shape}; expected one value a point")
        self._fields[name] = array

    def __delitem__(self, name: str) -> None:
        del self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        """The number of fields, as for any dict. `size` is the number of points."""
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<pumice.PointCloud: {self.size:,} points of {', '.join(self)}>"

    def __getstate__(self) -> tuple[dict[str, NDArray[Any]], list[str], bytes]:
        return dict(self._fields), list(self.comments), self._metadata.to_bytes()

    def __setstate__(self, state: tuple[dict[str, NDArray[Any]], list[str], bytes]) -> None:
        self._fields, self.comments, metadata = state
        self._metadata = _core.Metadata.from_bytes(metadata)

    @property
    def size(self) -> int:
        return len(next(iter(self._fields.values()), ()))

    def positions(self) -> NDArray[np.floating]:
        """A new [N, 3] array of x, y and z: float32 if that holds them exactly, else float64."""
        return self._native().positions().numpy()

    def unit_warnings(self) -> list[str]:
        """A line for each sign that the coordinates are not in metres, as models expect them."""
        return self._native().unit_warnings()

    @property
    def format(self) -> str:
        """The format that it was read from, in words. Empty for a cloud made in memory."""
        return self._metadata.format

    @property
    def omitted(self) -> list[str]:
        """The parts of that file that the cloud does not hold, in words."""
        return self._metadata.omitted

    @property
    def coordinate_system(self) -> str | None:
        """WKT or "EPSG:N", if the file gives one."""
        return self._metadata.coordinate_system or None

    @property
    def horizontal_unit(self) -> str | None:
        """ "metre", "foot", "millimetre", "centimetre", "degree" or "other", if the file says."""
        return self._metadata.horizontal_unit

    @property
    def vertical_unit(self) -> str | None:
        return self._metadata.vertical_unit

    def _native(self) -> _core.Cloud:
        self._metadata.comments = self.comments
        values = [asarray(column) for column in self.values()]
        return _core.Cloud.make(list(self), values, self._metadata)


def _column(name: str, values: ArrayLike | Tensor) -> Tensor:
    try:
        return asarray(masked_as_nan(values), device="cpu")
    except (TypeError, ValueError) as error:
        raise type(error)(f"field {name!r}: {error}") from None


def native_cloud(columns: Mapping[str, ArrayLike | Tensor]) -> _core.Cloud:
    if isinstance(columns, PointCloud):
        return columns._native()
    values = [_column(name, column) for name, column in columns.items()]
    return _core.Cloud.make([str(name) for name in columns], values, _core.Metadata())


def points_array(points: object) -> Tensor:
    """`asarray`, with an error about points for what is no array at all."""
    try:
        return asarray(masked_as_nan(points))
    except TypeError:
        kind = type(points)
        if issubclass(kind, list | tuple) or hasattr(kind, "__dlpack__"):
            raise
        raise TypeError(
            f"cannot take points from this {kind.__name__}; expected an [N, C] array of numbers, "
            "a structured array, a dict of columns, or a PointCloud, which pumice.read_cloud "
            "makes from a file"
        ) from None


def warn_if_transposed(points: Tensor, stacklevel: int) -> None:
    rows, columns = points.shape
    if rows in (3, 4) and columns > 16:
        warnings.warn(
            f"got {rows} points of {columns} values; transpose the array if each column is a point",
            stacklevel=stacklevel,
        )


def read_options(
    columns: Sequence[str] | None, delimiter: str | None, decimal: str | None
) -> _core.ReadOptions:
    names = columns.split(",") if isinstance(columns, str) else list(columns or ())
    return _core.ReadOptions.make(names, delimiter or "", decimal or "")


def read_cloud(
    path: str | PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> PointCloud:
    """Reads a file such as PLY, PCD, LAS, LAZ, .npy, .npz, .bin or text, judging by its content.

    The options are for a file that does not describe itself: a name for each column, where "_"
    skips one, and the delimiter and the decimal mark of text.
    """
    native = _core.read_cloud(path, read_options(columns, delimiter, decimal))
    cloud = PointCloud(native.fields())
    cloud._metadata = native.metadata()
    cloud.comments = cloud._metadata.comments
    for warning in cloud._metadata.warnings:
        warnings.warn(f"{path}: {warning}", stacklevel=2)
    return cloud


def write_cloud(
    path: str | PathLike[str],
    cloud: Points,
    *,
    classes: ArrayLike | Tensor | None = None,
    class_names: Sequence[str] = (),
    encoding: str = "binary",
) -> None:
    """Replaces `path` whole or not at all, in the format that its extension names.

    Warns of each thing that the format cannot hold. `classes` and `class_names`, as a model gives
    them, are written as `pumice run` writes them. `encoding` is for .ply and .pcd: "binary",
    "ascii", "big_endian" (.ply) or "compressed" (.pcd).
    """
    native = PointCloud(cloud)._native()
    if classes is not None:
        native = native.with_classes(asarray(classes), list(class_names), path)
    for loss in _core.write_cloud(path, native, encoding):
        warnings.warn(f"{path}: {loss}", stacklevel=2)


def read_npy(path: str | PathLike[str], *, device: str = "cpu") -> Tensor:
    """Reads a NumPy file of booleans, integers or floats, in either order and byte order."""
    return _core.read_npy(path).to(device)


def write_npy(path: str | PathLike[str], array: ArrayLike | Tensor) -> None:
    """Replaces `path` whole or not at all. NumPy has no bfloat16, so that becomes float32."""
    _core.write_npy(path, asarray(array))


def read_npz(path: str | PathLike[str], *, device: str = "cpu") -> dict[str, Tensor]:
    """Reads what `numpy.savez` or `savez_compressed` wrote, each array as `read_npy` does."""
    return {name: array.to(device) for name, array in _core.read_npz(path)}


def write_npz(path: str | PathLike[str], arrays: Mapping[str, ArrayLike | Tensor]) -> None:
    """Writes named arrays as `numpy.savez` does, and otherwise as `write_npy`."""
    _core.write_npz(path, [(name, asarray(array)) for name, array in arrays.items()])
