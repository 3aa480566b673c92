"""The hash table that point-voxel networks for 2.1 use."""

import torch
from torch import Tensor

from pumice._engine.aliases import refuse
from pumice.torchsparse.nn.functional._points import find_sorted, fnv_hash
from pumice.torchsparse.nn.utils import get_kernel_offsets

__all__ = ["GPUHashTable"]

__getattr__ = refuse(__name__, ["GPUHashTable32"], "use GPUHashTable")


class GPUHashTable:
    """Gives each key its position counted from 1, and 0 for one that it lacks. It works on any
    device. Its whole state is in `keys` and `vals`, which start as zeros, so another table
    made of them has the same contents. An insertion replaces those."""

    def __init__(self, keys: Tensor, vals: Tensor) -> None:
        self._keys, self._positions = keys, vals

    def insert_vals(self, keys: Tensor) -> None:
        count = len(keys)
        if count > len(self._keys):
            raise ValueError(f"GPUHashTable: got {count} keys; it has room for {len(self._keys)}")
        self._keys[:count], order = keys.sort(stable=True)
        self._positions[:count] = order + 1
        self._keys[count:], self._positions[count:] = torch.iinfo(torch.int64).max, 0

    def lookup_vals(self, keys: Tensor) -> Tensor:
        return find_sorted(self._keys, self._positions, keys, 0)

    def insert_coords(self, coords: Tensor) -> None:
        """The batch is the last column."""
        self.insert_vals(fnv_hash(coords))

    def lookup_coords(
        self, coords: Tensor, kernel_sizes: Tensor, strides: Tensor, kernel_volume: int
    ) -> Tensor:
        """[rows, taps]: the positions of `coords * strides` plus each of a kernel's offsets."""
        offsets = get_kernel_offsets(kernel_sizes, device=coords.device)
        corners = coords * torch.nn.functional.pad(strides.to(coords), (0, 1), value=1)
        return self.lookup_vals(
            fnv_hash(corners[:, None] + torch.nn.functional.pad(offsets, (0, 1)))
        )
