"""Matrix products."""

import operator
from collections.abc import Sequence

import numpy as np

from pumice._arrays import asarray
from pumice._core import Tensor, algebra
from pumice._types import Sizes, TensorLike


def tensors_together(*operands: TensorLike) -> list[Tensor]:
    """The operands as tensors. Lists and host arrays go to the device of the first Tensor."""
    device = next((x.device for x in operands if isinstance(x, Tensor)), "cpu")
    return [tensor_near(x, device) for x in operands]


def tensor_near(x: TensorLike, device: str) -> Tensor:
    if isinstance(x, Tensor):
        return x
    tensor = asarray(x)
    return tensor.to(device) if tensor.device == "cpu" else tensor


def _check_out(op: str, out: object) -> None:
    if out is not None and not isinstance(out, Tensor):
        raise TypeError(f"{op}: `out` must be a Tensor; wrap it with asarray()")


def _number(name: str, value: object) -> float:
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, int | float):
        raise TypeError(f"addmm: got a {type(value).__name__} for {name}, but expected a number")
    return number


def matmul(
    a: TensorLike, b: TensorLike, /, out: Tensor | None = None, *, allow_tf32: bool = False
) -> Tensor:
    """NumPy's matrix product. `out` has the result's shape and dtype, and may overlap the inputs.

    `allow_tf32` lets a GPU round float32 inputs to 10 bits of mantissa, for speed.
    """
    if out is None and isinstance(a, Tensor) and isinstance(b, Tensor):
        return algebra.matmul(a, b, None, bool(allow_tf32))
    _check_out("matmul", out)
    left, right = tensors_together(a, b)
    result = algebra.matmul(left, right, out, bool(allow_tf32))
    return result if out is None else out


def addmm(
    input: TensorLike,
    a: TensorLike,
    b: TensorLike,
    /,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: Tensor | None = None,
    allow_tf32: bool = False,
) -> Tensor:
    """`beta * input + alpha * (a @ b)` in one pass. With a `beta` of 0, `input` is not read."""
    _check_out("addmm", out)
    addend, left, right = tensors_together(input, a, b)
    factors = _number("beta", beta), _number("alpha", alpha)
    result = algebra.addmm(addend, left, right, *factors, out, bool(allow_tf32))
    return result if out is None else out


def matrix_transpose(a: TensorLike, /) -> Tensor:
    """A view with the last two axes swapped."""
    return algebra.matrix_transpose(asarray(a))


def vecdot(a: TensorLike, b: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along `axis` of each. The other axes broadcast."""
    left, right = tensors_together(a, b)
    return algebra.vecdot(left, right, axis)


def tensordot(a: TensorLike, b: TensorLike, /, axes: int | Sequence[Sizes] = 2) -> Tensor:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists.

    The result has the other axes of `a`, then those of `b`.
    """
    left, right = tensors_together(a, b)
    if not isinstance(axes, Sequence):
        return algebra.tensordot(left, right, operator.index(axes))
    if len(axes) != 2:
        raise ValueError(f"tensordot: got axes {axes}; expected a count, or a list for each tensor")
    return algebra.tensordot(left, right, axes[0], axes[1])


def reflected_matmul(b: Tensor, a: TensorLike) -> Tensor:
    return matmul(a, b)


def matmul_in_place(a: Tensor, b: TensorLike) -> Tensor:
    return matmul(a, b, a)
