"""How a Tensor behaves as a Python number, container and string."""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pumice._arrays import asarray
from pumice._core import Tensor, tensor_ops
from pumice._types import TensorLike


def item(a: Tensor) -> Any:
    """The only element, as a Python number."""
    if a.size != 1:
        raise ValueError(
            f"got a tensor of shape {list(a.shape)} where one element is needed; "
            "index it, or reduce it with any() or all()"
        )
    return a.numpy().item()


def index(a: Tensor) -> int:
    if a.ndim > 0 or a.dtype.kind not in "iu":
        raise TypeError(f"got {a.dtype} of shape {list(a.shape)}; expected one integer")
    return int(item(a))


def length(a: Tensor) -> int:
    if a.ndim == 0:
        raise TypeError("a tensor with no axes has no length; read it with item()")
    return a.shape[0]


def rows(a: Tensor) -> Iterator[Tensor]:
    return (a[row] for row in range(length(a)))


def contains(a: Tensor, value: TensorLike) -> bool:
    return bool((a == value).any())


def formatted(a: Tensor, spec: str) -> str:
    return format(item(a), spec) if spec else str(a)


def describe(a: Tensor) -> str:
    elements = textwrap.indent(tensor_ops.format(a), " " * len("Tensor(")).lstrip()
    shape = f"shape={a.shape}, " if "..." in elements or a.size == 0 else ""
    return f"Tensor({elements}, {shape}dtype={a.dtype}, device='{a.device}')"


def pickled(a: Tensor) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
    return partial(asarray, device=a.device), (a.numpy(),)
