"""Conversions that the ops share."""

from enum import Enum
from typing import TypeAlias, TypeVar

from numpy.typing import ArrayLike

from pumice._arrays import asarray
from pumice._core import Tensor

_Choice = TypeVar("_Choice", bound=Enum)

Array: TypeAlias = ArrayLike | Tensor


def optional(array: Array | None) -> Tensor:
    return asarray(() if array is None else array)


def member(choices: type[_Choice], argument: str, name: str) -> _Choice:
    if name not in choices.__members__:
        raise ValueError(f"{argument} is {name!r}; expected one of {list(choices.__members__)}")
    return choices[name]
