"""Functions that repeat or rearrange elements into new tensors."""

from typing import Literal

from pumice._arrays import as_index, asarray
from pumice._core import Tensor, tensor_ops
from pumice._matmul import tensors_together
from pumice._types import Axes, Sizes, TensorLike


def meshgrid(*vectors: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """For each vector, the grid that repeats it along the others. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: got indexing {indexing!r}; expected 'xy' or 'ij'")
    return tuple(tensor_ops.meshgrid(tensors_together(*vectors), indexing == "xy"))


def roll(a: TensorLike, /, shift: Sizes, axis: Axes = None) -> Tensor:
    """Moves the elements along the given axes, or in row-major order, and wraps them around."""
    a = asarray(a)
    if axis is None:
        return tensor_ops.roll(a.reshape(a.size), shift, 0).reshape(a.shape)
    return tensor_ops.roll(a, shift, axis)


def tile(a: TensorLike, repetitions: Sizes, /) -> Tensor:
    """Repeats the whole tensor along each axis."""
    return tensor_ops.tile(asarray(a), repetitions)


def repeat(a: TensorLike, /, repeats: TensorLike, axis: int | None = None) -> Tensor:
    """Repeats each slice along `axis`, or each element, by one count or by a count for each."""
    counts = as_index(repeats) if isinstance(repeats, list | tuple) else repeats
    return tensor_ops.repeat(asarray(a), asarray(counts), axis)
