"""Dtypes: their kinds, limits and promotion."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from pumice._core import Tensor, as_dtype, tensor_ops
from pumice._devices import device_info

Kinds: TypeAlias = DTypeLike | tuple[DTypeLike, ...]

_SIGNED = ("int8", "int16", "int32", "int64")
_UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
_FLOATS = ("float16", "bfloat16", "float32", "float64")

KINDS: dict[str, tuple[str, ...]] = {
    "bool": ("bool",),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED + _UNSIGNED,
    "real floating": _FLOATS,
    "complex floating": (),
    "numeric": _SIGNED + _UNSIGNED + _FLOATS,
}


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: np.dtype[Any]


def isdtype(dtype: DTypeLike, kind: Kinds) -> bool:
    """Whether `dtype` is this dtype, is of a kind such as "integral", or is any of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) == as_dtype(kind)
    if kind not in KINDS and kind not in KINDS["numeric"]:
        raise ValueError(f"got the kind {kind!r}; expected a dtype, or one of {list(KINDS)}")
    return as_dtype(dtype).name in KINDS.get(kind, (kind,))


def finfo(dtype: Tensor | DTypeLike, /) -> FloatInfo:
    """The limits of a float dtype, or of a tensor's, as Python's own numbers."""
    known = _dtype_of_kind("finfo", dtype, "real floating")
    # NumPy does not know bfloat16's. It is float32 without the last 16 bits.
    is_bfloat16 = known.name == "bfloat16"
    info = np.finfo(np.float32 if is_bfloat16 else known)
    eps = float(info.eps) * (2**16 if is_bfloat16 else 1)
    highest = (2 - eps) * 2.0 ** (int(info.maxexp) - 1)
    return FloatInfo(8 * known.itemsize, eps, highest, -highest, float(info.smallest_normal), known)


def iinfo(dtype: Tensor | DTypeLike, /) -> IntegerInfo:
    """The limits of an integer dtype, or of a tensor's."""
    known = _dtype_of_kind("iinfo", dtype, "integral")
    info = np.iinfo(known)
    return IntegerInfo(info.bits, info.max, info.min, known)


def can_cast(source: Tensor | DTypeLike, target: DTypeLike, /) -> bool:
    """Whether the two promote to `target`, which a tensor's device must also have."""
    dtype = as_dtype(target)
    if isinstance(source, Tensor) and dtype == "float64":
        return device_info(source.device).has_float64
    return tensor_ops.promote_types(_dtype_of(source), dtype) == dtype


def result_type(*operands: Tensor | DTypeLike | float) -> np.dtype[Any]:
    """The dtype that these tensors, dtypes and Python numbers promote to, from left to right."""
    if not operands:
        raise ValueError("result_type: got nothing; expected tensors, dtypes or numbers")
    dtypes = [
        x.dtype if isinstance(x, Tensor | np.ndarray | np.generic) else x
        for x in operands
        if type(x) not in (bool, int, float)
    ]
    dtype = as_dtype(reduce(tensor_ops.promote_types, dtypes, np.dtype(bool)))  # type: ignore[arg-type]
    kinds = {type(x) for x in operands}
    if float in kinds and dtype.kind in "biu":
        return np.dtype(float)
    return np.dtype(int) if int in kinds and dtype.kind == "b" else dtype


def _dtype_of(x: Tensor | DTypeLike) -> np.dtype[Any]:
    return as_dtype(x.dtype if isinstance(x, Tensor | np.ndarray | np.generic) else x)


def _dtype_of_kind(op: str, x: Tensor | DTypeLike, kind: str) -> np.dtype[Any]:
    dtype = _dtype_of(x)
    if not isdtype(dtype, kind):
        raise ValueError(f"{op}: got {dtype}; expected one of {', '.join(KINDS[kind])}")
    return dtype
