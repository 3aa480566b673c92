"""Chooses one point for each voxel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pumice._engine.cells import ravel_hash

__all__ = ["ravel_hash", "sparse_quantize"]


def sparse_quantize(
    coords: Any, voxel_size: Any = 1, *, return_index: bool = False, return_inverse: bool = False
) -> Any:
    """The distinct `floor(coords / voxel_size)`, sorted. If asked, a list of those, the first point
    of each, and each point's voxel."""
    scaled: NDArray[Any] = np.floor(np.asarray(coords) / np.broadcast_to(voxel_size, 3))
    if scaled.ndim != 2 or not (np.abs(scaled) < 2**31).all():
        raise ValueError(
            f"sparse_quantize: got coords of shape {list(scaled.shape)}; expected [points, 3], "
            "finite, and with cells that int32 holds"
        )
    cells = scaled.astype(np.int32)
    _, index, inverse = np.unique(ravel_hash(cells), return_index=True, return_inverse=True)
    results = [cells[index], *[index] * return_index, *[inverse] * return_inverse]
    return results if len(results) > 1 else results[0]
