"""Aliases for annotations."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from pumice._core import Tensor

type TensorLike = Tensor | ArrayLike
type Sizes = int | Sequence[int]
type Axes = Sizes | None
