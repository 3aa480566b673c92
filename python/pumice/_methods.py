"""Gives Tensor those of its methods that are written in Python."""

import functools
from collections.abc import Callable
from typing import Any

from pumice import _arrays, _dlpack, _matmul, _namespace, _protocols, _reductions, _views
from pumice._core import Tensor, tensor_ops


def _spread(sizes: tuple[Any, ...]) -> Any:
    """Takes `a.reshape(2, 3)` for `a.reshape((2, 3))`."""
    return sizes[0] if len(sizes) == 1 else sizes


def _callable_by_numpy(reduction: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`numpy.sum(a)` calls `a.sum(out=None)`, and `numpy.mean(a)` adds `dtype=None`."""

    @functools.wraps(reduction)
    def method(*args: Any, **options: Any) -> Tensor:
        for name in ("dtype", "out"):
            if options.get(name) is None:
                options.pop(name, None)
        return reduction(*args, **options)

    return method


_REDUCTIONS = ("sum", "prod", "mean", "min", "max", "any", "all", "argmin", "argmax", "cumsum")

_METHODS = {
    "numpy": _arrays.to_numpy,
    "__array__": _arrays.array_protocol,
    # Makes `array + tensor` call the tensor's operator.
    "__array_priority__": 100,
    "__dlpack__": _dlpack.dlpack_capsule,
    "__dlpack_device__": _dlpack.dlpack_device,
    "__array_namespace__": _namespace.namespace_of,
    "to_device": _namespace.to_device,
    "T": property(_views.transpose),
    "mT": property(lambda a: _views.swapaxes(a, -1, -2)),
    "reshape": lambda a, *shape: tensor_ops.reshape(a, _spread(shape)),
    "transpose": lambda a, *axes: _views.transpose(a, _spread(axes) if axes else None),
    "item": _protocols.item,
    "tolist": lambda a: a.numpy().tolist(),
    "__matmul__": _matmul.matmul,
    "__rmatmul__": _matmul.reflected_matmul,
    "__imatmul__": _matmul.matmul_in_place,
    "__pos__": Tensor.copy,
    "__bool__": lambda a: bool(a.item()),
    "__int__": lambda a: int(a.item()),
    "__float__": lambda a: float(a.item()),
    "__complex__": lambda a: complex(a.item()),
    "__index__": _protocols.index,
    "__len__": _protocols.length,
    "__iter__": _protocols.rows,
    "__contains__": _protocols.contains,
    "__hash__": None,
    "__str__": lambda a: tensor_ops.format(a),
    "__repr__": _protocols.describe,
    "__format__": _protocols.formatted,
    "__reduce__": _protocols.pickled,
    "__copy__": Tensor.copy,
    **{name: _callable_by_numpy(getattr(_reductions, name)) for name in _REDUCTIONS},
}

for _name, _method in _METHODS.items():
    setattr(Tensor, _name, _method)
