"""Array and point-cloud files."""

from os import PathLike

from numpy.typing import ArrayLike

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import io as _core


def read_npy(path: str | PathLike[str], device: str = "cpu") -> Tensor:
    """Reads a NumPy file of booleans, integers or floats, in either order and byte order."""
    return _core.read_npy(path).to(device)


def write_npy(path: str | PathLike[str], array: ArrayLike | Tensor) -> None:
    """Replaces `path` whole or not at all. NumPy has no bfloat16, so that becomes float32."""
    _core.write_npy(path, asarray(array))
