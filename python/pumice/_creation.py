"""Functions that make a new, contiguous tensor."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pumice._arrays import asarray
from pumice._core import Tensor, tensor_ops
from pumice._masks import refuse_masked
from pumice._types import Sizes, TensorLike


def empty(shape: Sizes, dtype: DTypeLike | None = None, *, device: str | None = "cpu") -> Tensor:
    """A tensor whose elements are not initialised. The default dtype is float64, as in NumPy."""
    return tensor_ops.empty(shape, _or_float64(dtype), _or_cpu(device))


def zeros(shape: Sizes, dtype: DTypeLike | None = None, *, device: str | None = "cpu") -> Tensor:
    return tensor_ops.full(shape, 0, _or_float64(dtype), _or_cpu(device))


def ones(shape: Sizes, dtype: DTypeLike | None = None, *, device: str | None = "cpu") -> Tensor:
    return tensor_ops.full(shape, 1, _or_float64(dtype), _or_cpu(device))


def full(
    shape: Sizes,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = "cpu",
) -> Tensor:
    """A tensor of `fill_value`, which is broadcast and by default gives the dtype."""
    result = empty(shape, asarray(fill_value).dtype if dtype is None else dtype, device=device)
    result[...] = fill_value
    return result


def empty_like(
    a: TensorLike, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    a = asarray(a)
    return empty(a.shape, a.dtype if dtype is None else dtype, device=device or a.device)


def full_like(
    a: TensorLike,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    result = empty_like(a, dtype, device=device)
    result[...] = fill_value
    return result


def zeros_like(
    a: TensorLike, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    return full_like(a, 0, dtype, device=device)


def ones_like(
    a: TensorLike, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    return full_like(a, 1, dtype, device=device)


def eye(
    rows: int,
    columns: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = "cpu",
) -> Tensor:
    """Ones on diagonal `k`; a positive `k` is above the main one."""
    return tensor_ops.eye(
        rows, rows if columns is None else columns, k, _or_float64(dtype), _or_cpu(device)
    )


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = "cpu",
) -> Tensor:
    """`start + i * step`, up to but not including `stop`. One argument alone is `stop`."""
    if stop is None:
        start, stop = 0, start
    return tensor_ops.arange(_number(start), _number(stop), _number(step), dtype, _or_cpu(device))


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = "cpu",
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced values. `stop` is the last, or without `endpoint` would come next."""
    if not endpoint and num > 0:
        return linspace(start, stop, num + 1, dtype=dtype, device=device)[:num]
    return tensor_ops.linspace(start, stop, num, _or_float64(dtype), _or_cpu(device))


def concatenate(tensors: Iterable[TensorLike], /, axis: int | None = 0) -> Tensor:
    """Joins along an existing axis, or flattened if `axis` is None."""
    parts = _on_one_device(tensors)
    if axis is None:
        return tensor_ops.concatenate([part.reshape(part.size) for part in parts], 0)
    return tensor_ops.concatenate(parts, axis)


def stack(tensors: Iterable[TensorLike], /, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return tensor_ops.stack(_on_one_device(tensors), axis)


def triu(a: TensorLike, /, k: int = 0) -> Tensor:
    """Zeroes what is below diagonal `k` in each matrix of the last two axes."""
    return tensor_ops.triu(_matrices(a), k)


def tril(a: TensorLike, /, k: int = 0) -> Tensor:
    """Zeroes what is above diagonal `k` in each matrix of the last two axes."""
    return tensor_ops.tril(_matrices(a), k)


def triul(a: TensorLike, /, k: int = 0) -> tuple[Tensor, Tensor]:
    """`triu(a, k)`, and what is below diagonal `k` with ones on it, in one pass."""
    return tensor_ops.triul(_matrices(a), k)


def _or_float64(dtype: DTypeLike | None) -> DTypeLike:
    return "float64" if dtype is None else dtype


def _or_cpu(device: str | None) -> str:
    return "cpu" if device is None else device


def _number(x: Any) -> Any:
    refuse_masked(x)
    return x.item() if isinstance(x, Tensor | np.ndarray | np.generic) else x


def _matrices(x: TensorLike) -> Tensor:
    """As in NumPy, a vector stands for the square matrix that has it in each row."""
    a = asarray(x)
    return tensor_ops.broadcast_to(a, a.shape * 2) if a.ndim == 1 else a


def _on_one_device(given: Iterable[TensorLike]) -> list[Tensor]:
    """Lists and NumPy arrays join the first tensor on its device."""
    parts = list(given)
    device = next((part.device for part in parts if isinstance(part, Tensor)), None)
    return [x if isinstance(x, Tensor) else asarray(x, device=device) for x in parts]
