"""How code that is written for the Array API standard finds Pumice, and asks what it can do."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from pumice import _core
from pumice._core import Tensor, as_dtype
from pumice._core.exchange import Stream, current_stream
from pumice._devices import device_info
from pumice._dtypes import KINDS, Kinds, isdtype

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_MOST_AXES = 8

__array_api_version__ = _VERSIONS[-1]


def namespace_of(a: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    """The module `pumice`."""
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(
            f"got version {api_version!r} of the Array API; expected one of {', '.join(_VERSIONS)}"
        )
    return sys.modules["pumice"]


def to_device(a: Tensor, device: str, /, *, stream: Stream | None = None) -> Tensor:
    """`a.to(device)`. A `stream` does the copy, after the work that its device has been given."""
    if stream is None:
        return a.to(device)
    if not isinstance(stream, Stream):
        raise TypeError(
            f"to_device: got a {type(stream).__name__} for the stream; expected a Stream, "
            "which Stream.adopt makes of a CUDA handle"
        )
    stream.wait(current_stream(stream.device))
    with stream:
        return a.to(device)


class __array_namespace_info__:
    """The standard's questions about devices and dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _MOST_AXES,
        }

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        return tuple(_core.devices())

    def default_dtypes(self, *, device: str | None = None) -> dict[str, np.dtype[Any]]:
        """On a device without float64, names float32, which the caller must then ask for."""
        floats = self.dtypes(device=device, kind="real floating")
        return {
            "real floating": floats.get("float64", floats["float32"]),
            "integral": as_dtype("int64"),
            "indexing": as_dtype("int64"),
        }

    def dtypes(
        self, *, device: str | None = None, kind: Kinds | None = None
    ) -> dict[str, np.dtype[Any]]:
        """Those of the standard's dtypes that the device has, so not the 16-bit floats."""
        names = [*KINDS["bool"], *KINDS["integral"], "float32"]
        if device_info(device or "cpu").has_float64:
            names.append("float64")
        return {name: as_dtype(name) for name in names if kind is None or isdtype(name, kind)}
