"""A table from integer keys to numbers."""

import torch
from torch import Tensor

__all__ = ["HashTable"]


class HashTable:
    """It grows as it needs to, so `max_size` is ignored. Its items are in the order of their keys,
    on every device. A key that is inserted again keeps its first value, as in spconv on a CPU."""

    def __init__(
        self,
        device: torch.device,
        key_dtype: torch.dtype,
        value_dtype: torch.dtype,
        max_size: int = -1,
    ) -> None:
        self.is_cpu = device.type == "cpu"
        self.key_dtype, self.value_dtype = key_dtype, value_dtype
        self._keys = torch.empty(0, dtype=key_dtype, device=device)
        self._values = torch.empty(0, dtype=value_dtype, device=device)

    def insert(self, keys: Tensor, values: Tensor | None = None) -> None:
        """Without values, new keys get 0."""
        values = self._values.new_zeros(len(keys)) if values is None else values
        self._check(keys, values)
        every, order = torch.cat([self._keys, keys]).sort(stable=True)
        is_first = torch.ones_like(every, dtype=torch.bool)
        is_first[1:] = every[1:] != every[:-1]
        self._keys, self._values = (
            every[is_first],
            torch.cat([self._values, values])[order[is_first]],
        )

    def query(self, keys: Tensor, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each key's value, and whether the key is missing. A missing key's place in `values` is
        left as it was, or is 0."""
        values = self._values.new_zeros(len(keys)) if values is None else values
        rows, is_found = self._find(keys, values)
        values[is_found] = self._values[rows]
        return values, ~is_found

    def insert_exist_keys(self, keys: Tensor, values: Tensor) -> Tensor:
        """Replaces the values of the keys that are there. Returns 1 for each of the others."""
        rows, is_found = self._find(keys, values)
        # Where a key repeats, its last value stays.
        places = torch.full_like(self._keys, -1, dtype=torch.int64)
        places.scatter_reduce_(0, rows, is_found.nonzero()[:, 0], "amax")
        self._values[places >= 0] = values[places[places >= 0]]
        return (~is_found).to(torch.uint8)

    def assign_arange_(self) -> Tensor:
        """Numbers the items from 0, and returns their count."""
        self._values = torch.arange(len(self._keys), device=self._keys.device).to(self.value_dtype)
        return self.items()[2]

    def items(self, max_size: int = -1) -> tuple[Tensor, Tensor, Tensor]:
        """The keys, their values and their count."""
        count = torch.tensor([len(self._keys)], device=self._keys.device)
        return self._keys.clone(), self._values.clone(), count

    def _check(self, keys: Tensor, values: Tensor) -> None:
        if (keys.dtype, values.dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"HashTable: got {keys.dtype} keys and {values.dtype} values; expected "
                f"{self.key_dtype} and {self.value_dtype}"
            )
        if keys.ndim != 1 or values.shape != keys.shape:
            raise ValueError(
                f"HashTable: got keys {list(keys.shape)} and values {list(values.shape)}; expected "
                "[N] and [N]"
            )

    def _find(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of the keys that are there, and which those are."""
        self._check(keys, values)
        rows = torch.searchsorted(self._keys, keys.contiguous())
        is_found = torch.searchsorted(self._keys, keys.contiguous(), right=True) > rows
        return rows[is_found], is_found
