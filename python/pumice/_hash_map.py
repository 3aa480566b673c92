"""The device hash map."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pumice._arrays import asarray
from pumice._core import Tensor, algebra
from pumice._masks import refuse_masked
from pumice._matmul import tensor_near
from pumice._types import TensorLike


class HashMap:
    """Maps keys of 1 to 4 integers to int32 row numbers, on one device.

    Keep the values in tensors of your own, indexed by row. A batch of keys is [N, columns], or [N]
    for one column, in a dtype that the map's own holds without loss. The rows depend only on the
    calls made, so they are the same on every run and device.
    """

    def __init__(self, columns: int, dtype: DTypeLike = np.int64, *, device: str = "cpu") -> None:
        self._map = algebra.HashMap(columns, dtype, device)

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

    def insert(self, keys: TensorLike) -> tuple[Tensor, Tensor]:
        """`(rows, is_new)`, where `is_new` marks the first appearance of each key that was added.

        New keys take the erased rows, latest first, and then rows from `row_limit` up.
        """
        return self._map.insert(self._batch(keys))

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

    def __getstate__(self) -> dict[str, Tensor]:
        return dict(zip(("keys", "rows", "free_rows"), self._map.items(), strict=True))

    def __setstate__(self, state: dict[str, Tensor]) -> None:
        """Fills every row in order, and then erases the stand-ins that held the free ones."""
        keys, rows, free_rows = state["keys"], state["rows"], state["free_rows"]
        shape = rows.size + free_rows.size, keys.shape[1]
        self._map = algebra.HashMap(shape[1], keys.dtype, keys.device)
        by_row = asarray(_distinct_keys(*shape, keys.dtype), device=keys.device)
        present = algebra.HashMap(shape[1], keys.dtype, keys.device)
        present.insert(keys)
        stand_ins = by_row[present.find(by_row) < 0][: free_rows.size]
        by_row[rows], by_row[free_rows] = keys, stand_ins
        self._map.insert(by_row)
        self._map.erase(stand_ins)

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


def _distinct_keys(count: int, columns: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The numbers below `count`, with a digit in each column."""
    shifts = np.arange(columns) * 8 * dtype.itemsize
    return (np.arange(count)[:, None] >> shifts).astype(dtype)
