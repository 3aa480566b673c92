"""Gives Tensor those of its methods that are written in Python."""

from pumice import _arrays
from pumice._core import Tensor

_METHODS = {
    "numpy": _arrays.to_numpy,
    "__array__": _arrays.array_protocol,
}

for _name, _method in _METHODS.items():
    setattr(Tensor, _name, _method)
