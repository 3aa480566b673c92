"""Promotion."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pumice._core import Tensor, as_dtype, tensor_ops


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
