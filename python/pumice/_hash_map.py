"""The device hash map."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from pumice._arrays import asarray
from pumice._core import Tensor, algebra
from pumice._masks import refuse_masked
from pumice._matmul import tensor_near
from pumice._types import Sizes, TensorLike

if TYPE_CHECKING:
    from typing_extensions import Self


class HashMap:
    """Maps keys of 1 to 256 integers to int32 row numbers, on one device, and to any `values`.

    `values` has a `(dtype, shape)` for each value of a key. A batch of keys is [N, columns], or [N]
    for one column, in a dtype that the map's own holds without loss. The rows depend only on the
    calls made, so they are the same on every run and device.
    """

    def __init__(
        self,
        columns: int,
        dtype: DTypeLike = np.int64,
        *,
        device: str = "cpu",
        values: Sequence[tuple[DTypeLike, Sizes]] = (),
    ) -> None:
        self._map = algebra.HashMap.make(columns, dtype, device, list(values))

    @classmethod
    def _wrap(cls, native: algebra.HashMap) -> "Self":
        result = cls.__new__(cls)
        result._map = native
        return result

    @classmethod
    def load(cls, path: str | PathLike[str], *, device: str = "cpu") -> "Self":
        """Reads what `save` wrote."""
        return cls._wrap(algebra.HashMap.read(path, device))

    def save(self, path: str | PathLike[str]) -> None:
        """Replaces `path`, whole or not at all, with an .npz of the keys, rows and values."""
        self._map.write(path)

    def to(self, device: str) -> "Self":
        """A copy with the same rows, even on the same device."""
        return self._wrap(self._map.to(device))

    def reserve(self, keys: int) -> None:
        """Makes room for so many keys in all."""
        self._map.reserve(keys)

    @property
    def capacity(self) -> int:
        """The keys that it has room for."""
        return self._map.capacity()

    @property
    def values(self) -> tuple[Tensor, ...]:
        """A writable view of each value, by row. It follows the map until the capacity grows."""
        return tuple(self._map.values())

    @property
    def columns(self) -> int:
        return self._map.columns

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._map.dtype

    @property
    def device(self) -> str:
        return self._map.device

    @property
    def row_limit(self) -> int:
        """Every row is below this. It is the largest size so far."""
        return self._map.row_limit()

    def __len__(self) -> int:
        return self._map.size()

    def __repr__(self) -> str:
        return f"<HashMap of {len(self)} keys of {self.columns} {self.dtype} on {self.device}>"

    def insert(self, keys: TensorLike, *values: TensorLike) -> tuple[Tensor, Tensor]:
        """`(rows, is_new)`, where `is_new` marks the first appearance of each key that was added.

        New keys take the erased rows, latest first, and then rows from `row_limit` up. They get the
        given `values`, or else zeros.
        """
        batch = self._batch(keys)
        if not values:
            return self._map.insert(batch, None)
        given = list(values)
        for position, held in enumerate(self.values[: len(given)]):
            if isinstance(given[position], list | tuple):
                given[position] = asarray(given[position], held.dtype, device=self.device)
        return self._map.insert(batch, [tensor_near(value, self.device) for value in given])

    def find(self, keys: TensorLike) -> Tensor:
        """Each key's row, or -1."""
        return self._map.find(self._batch(keys))

    def erase(self, keys: TensorLike) -> Tensor:
        """Removes the keys, and returns the row that each had, or -1."""
        return self._map.erase(self._batch(keys))

    def items(self) -> tuple[Tensor, Tensor]:
        """`(keys, rows)` for all keys, by ascending row."""
        keys, rows, _ = self._map.items()
        return keys, rows

    def __getstate__(self) -> dict[str, Any]:
        keys, rows, free_rows = self._map.items()
        return {"keys": keys, "rows": rows, "free_rows": free_rows, "values": self._map.values()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        items = state["keys"], state["rows"], state["free_rows"]
        self._map = algebra.HashMap.from_items(*items, state.get("values", []))

    def _batch(self, keys: TensorLike) -> Tensor:
        if isinstance(keys, list | tuple):
            refuse_masked(keys)
            values = np.array(keys, object)
            if values.shape == (0,):
                keys = np.empty((0, self.columns), self.dtype)
            elif all(isinstance(value, int | np.integer) for value in values.flat):
                # Through Python's integers, which NumPy refuses where they do not fit.
                keys = np.array([int(x) for x in values.flat], self.dtype).reshape(values.shape)
        return tensor_near(keys, self.device)
