"""Aliases for annotations."""

from collections.abc import Sequence
from typing import TypeAlias

from numpy.typing import ArrayLike

from pumice._core import Tensor

TensorLike: TypeAlias = Tensor | ArrayLike
Sizes: TypeAlias = int | Sequence[int]
Axes: TypeAlias = Sizes | None
