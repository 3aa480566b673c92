"""What NumPy 1 and 2 spell differently."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

__all__ = ["as_view", "normalize_axis_index", "normalize_axis_tuple"]

_VERSION = tuple(map(int, np.__version__.split(".")[:2]))

if TYPE_CHECKING or _VERSION >= (2, 0):
    from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
else:
    from numpy.core.multiarray import normalize_axis_index
    from numpy.core.numeric import normalize_axis_tuple


def as_view(x: object, dtype: DTypeLike | None) -> NDArray[Any]:
    """An array on the memory of `x`. Having to copy is a ValueError."""
    if _VERSION >= (2, 1):
        return np.asanyarray(x, dtype, copy=False)
    array, again = np.asanyarray(x, dtype), np.asanyarray(x, dtype)
    # Two copies would lie apart. An empty view has no memory to compare, but it has an owner.
    is_view = np.may_share_memory(array, again) if array.size else array.base is not None
    if not (is_view or array is again):
        raise ValueError(f"got copy=False, but a {type(x).__name__} must be copied to be an array")
    return array
