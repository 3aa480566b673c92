"""Gives Tensor those of its methods that are written in Python."""

from pumice import _arrays, _dlpack
from pumice._core import Tensor

_METHODS = {
    "numpy": _arrays.to_numpy,
    "__array__": _arrays.array_protocol,
    "__dlpack__": _dlpack.dlpack_capsule,
    "__dlpack_device__": _dlpack.dlpack_device,
}

for _name, _method in _METHODS.items():
    setattr(Tensor, _name, _method)
