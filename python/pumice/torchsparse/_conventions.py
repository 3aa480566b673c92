"""What differs between the versions: where the batch is, and what a coordinate counts."""

from typing import TypeAlias

from torch import Tensor

from pumice._engine import cells as cell_ops

Stride: TypeAlias = tuple[int, ...]

VERSIONS = {"2.1": "2.1.0", "1.4": "1.4.0"}

# In 1.4 the batch is last, and coordinates are multiples of the tensor stride.
is_1_4 = False


def batch_first(coords: Tensor) -> Tensor:
    return coords.roll(1, 1) if is_1_4 else coords


def to_cells(coords: Tensor, stride: Stride) -> Tensor:
    if coords.ndim != 2 or coords.shape[1] != 4:
        columns = "x, y, z and the batch" if is_1_4 else "the batch, x, y and z"
        raise ValueError(
            f"got coords of shape {list(coords.shape)}; expected [rows, 4], with {columns}"
        )
    return cell_ops.to_cells(coords.roll(1, 1), stride) if is_1_4 else coords


def to_coords(cells: Tensor, stride: Stride) -> Tensor:
    """It may change `cells`."""
    return cell_ops.to_coordinates(cells, stride).roll(-1, 1) if is_1_4 else cells
