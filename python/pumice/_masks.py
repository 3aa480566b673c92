"""NumPy's masked arrays, whose hidden values must never be taken for data."""

from itertools import chain
from typing import Any

import numpy as np

_MOST_AXES = 64


def refuse_masked(x: object) -> None:
    """Raises if `x` has masked entries, or is a list that holds such an array at any depth."""
    if type(x) is not np.ndarray and _has_masked_entries(x):
        raise ValueError(
            "got a masked array with masked entries, but Pumice has no masks; "
            "give them a value with .filled(value), or select the entries that are not masked"
        )


def masked_as_nan(x: object) -> object:
    """Points or a field, with NaN for masked floats. Integers have no NaN, and stay masked."""
    if isinstance(x, np.ndarray) and x.dtype.kind == "f" and _has_masked_entries(x):
        return np.ma.filled(x, np.nan)
    return x


def _has_masked_entries(x: object) -> bool:
    level: list[Any] = [x]
    for _ in range(_MOST_AXES):
        kinds = set(map(type, level))
        may_be_masked = any(k is not np.ndarray and issubclass(k, np.ndarray) for k in kinds)
        if may_be_masked and any(_is_masked(item) for item in level):
            return True
        sequences = {kind for kind in kinds if issubclass(kind, list | tuple)}
        if not sequences:
            break
        if sequences != kinds:
            level = [item for item in level if type(item) in sequences]
        level = list(chain.from_iterable(level))
    return False


def _is_masked(x: Any) -> bool:
    mask = np.ma.getmask(x)
    # A structured array's mask has a member for each field.
    return bool(np.ascontiguousarray(mask).view(np.bool_).any())
