"""Joins tensors on the same rows, and converts to and from dense ones."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pumice._engine import deferred
from pumice.minkowski._features import Features, check_same_rows, require
from pumice.minkowski._pointwise import MinkowskiLinear
from pumice.minkowski._tensor import SparseTensor, TensorField
from pumice.minkowski._windowed import MinkowskiModuleBase

__all__ = [
    "MinkowskiLinear",
    "MinkowskiStackCat",
    "MinkowskiStackMean",
    "MinkowskiStackSum",
    "MinkowskiStackVar",
    "MinkowskiToDenseTensor",
    "MinkowskiToFeature",
    "MinkowskiToSparseTensor",
    "cat",
    "dense_coordinates",
    "mean",
    "to_sparse",
    "to_sparse_all",
    "var",
]


def _on_same_rows(given: tuple[Any, ...]) -> Sequence[Features]:
    """The tensors come one by one, or in a list."""
    is_list = len(given) == 1 and isinstance(given[0], list | tuple)
    tensors: Sequence[Features] = given[0] if is_list else given
    if not tensors:
        raise ValueError("got no tensors; expected at least one")
    check_same_rows(tensors)
    return tensors


def cat(*sparse_tensors: Any) -> Features:
    tensors = _on_same_rows(sparse_tensors)
    joined = deferred.concatenate([x._held for x in tensors])
    return tensors[0]._with(joined or torch.cat([x.F for x in tensors], 1))


def _sum(*sparse_tensors: Any) -> Features:
    total: Features = functools.reduce(operator.add, _on_same_rows(sparse_tensors))
    return total


def mean(*sparse_tensors: Any) -> Features:
    tensors = _on_same_rows(sparse_tensors)
    return _sum(tensors) / len(tensors)


def var(*sparse_tensors: Any) -> Features:
    tensors = _on_same_rows(sparse_tensors)
    centre = mean(tensors)
    return mean([(difference := x - centre) * difference for x in tensors])


def dense_coordinates(shape: Sequence[int]) -> Tensor:
    """Those of every cell of a tensor [batch, channels, *size], in order."""
    if len(shape) < 3:
        raise ValueError(f"got the shape {list(shape)}; expected [batch, channels, *size]")
    return torch.ones(shape[0], *shape[2:], dtype=torch.bool).nonzero().int()


def to_sparse(
    x: Tensor, format: str | None = None, coordinates: Any = None, device: Any = None
) -> SparseTensor:
    """The cells with a channel that is not zero. `format` names the axes, as in "BCXX"."""
    axes = format or "BC".ljust(x.ndim, "X")
    if x.ndim < 3 or len(axes) != x.ndim or axes.rfind("B") != 0 or axes.count("C") != 1:
        raise ValueError(
            f"to_sparse: got the format {axes!r} for the shape {list(x.shape)}; expected a letter "
            "for each of 3 or more axes, with B first and one C"
        )
    channels_last = x.movedim(axes.index("C"), -1)
    is_occupied = (channels_last != 0).any(-1)
    return SparseTensor(channels_last[is_occupied], is_occupied.nonzero().int(), device=device)


def to_sparse_all(dense_tensor: Tensor, coordinates: Tensor | None = None) -> SparseTensor:
    every = dense_coordinates(dense_tensor.shape) if coordinates is None else coordinates
    return SparseTensor(dense_tensor.movedim(1, -1).flatten(0, -2), every)


class MinkowskiToSparseTensor(MinkowskiModuleBase):
    """Takes a TensorField or a dense tensor. As in MinkowskiEngine, it removes the latter's zeros
    only if it also has `coordinates`."""

    def __init__(self, remove_zeros: bool = True, coordinates: Tensor | None = None) -> None:
        super().__init__()
        self.remove_zeros, self.coordinates = remove_zeros, coordinates

    def forward(self, input: TensorField | Tensor) -> SparseTensor:
        if not isinstance(input, Tensor):
            return require(self, input, TensorField).sparse()
        if self.remove_zeros and self.coordinates is not None:
            return to_sparse(input)
        return to_sparse_all(input, self.coordinates)


class MinkowskiToDenseTensor(MinkowskiModuleBase):
    def __init__(self, shape: Sequence[int] | None = None) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: SparseTensor) -> Tensor:
        return require(self, input, SparseTensor).dense(self.shape)[0]


class MinkowskiToFeature(MinkowskiModuleBase):
    def forward(self, x: Features) -> Tensor:
        return require(self, x, Features).F


class _Stack(nn.Sequential):
    """Gives its input to each of its modules, and joins the results."""

    _join: Any

    def forward(self, input: Features) -> Any:
        return self._join([module(input) for module in self])


class MinkowskiStackCat(_Stack):
    _join = staticmethod(cat)


class MinkowskiStackSum(_Stack):
    _join = staticmethod(_sum)


class MinkowskiStackMean(_Stack):
    _join = staticmethod(mean)


class MinkowskiStackVar(_Stack):
    _join = staticmethod(var)
