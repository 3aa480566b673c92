"""Seeded random choices."""

import math
import random
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")

# They hold float32, but to a type checker any arithmetic on them gives float64.
Floats: TypeAlias = NDArray[np.floating[Any]]


class Dice:
    """Draws single numbers, which Python's generator does faster than NumPy's, and arrays."""

    def __init__(self, *seed: int) -> None:
        self.arrays = np.random.default_rng(seed)
        self._numbers = random.Random(int(self.arrays.integers(1 << 62)))

    def uniform(self, low: float, high: float) -> float:
        return self._numbers.uniform(low, high)

    def around(self, limit: float) -> float:
        return self._numbers.uniform(-limit, limit)

    def scale(self, low: float, high: float) -> float:
        """A number whose logarithm is uniform."""
        return low * math.pow(high / low, self._numbers.random())

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        return self._numbers.randint(low, high)

    def sign(self) -> int:
        return 1 if self.chance(0.5) else -1

    def angle(self) -> float:
        return self.around(math.pi)

    def chance(self, probability: float) -> bool:
        return self._numbers.random() < probability

    def pick(self, weights: Mapping[_T, float]) -> _T:
        return self._numbers.choices(list(weights), list(weights.values()))[0]

    def uniforms(self, count: int, low: float = 0, high: float = 1) -> Floats:
        return self.arrays.random(count, np.float32) * np.float32(high - low) + np.float32(low)

    def normals(self, count: int, deviation: float = 1) -> Floats:
        return self.arrays.standard_normal(count, np.float32) * np.float32(deviation)

    def chances(self, count: int, probability: float | Floats) -> NDArray[np.bool_]:
        return self.uniforms(count) < probability
