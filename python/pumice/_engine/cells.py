"""Integer coordinates: their repeats, and their units."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pumice._engine.sites import make_sites


class Distinct(NamedTuple):
    """Both are int64."""

    # The first row of each distinct value, in order of appearance.
    rows: Tensor
    # Each row's position among those.
    inverse: Tensor


def number_distinct(first_rows: Tensor) -> Distinct:
    """`first_rows` has, for each row, the first that is equal to it."""
    is_first = first_rows == torch.arange(len(first_rows), device=first_rows.device)
    return Distinct(is_first.nonzero()[:, 0], (is_first.cumsum(0) - 1)[first_rows])


def find_distinct(values: Tensor) -> Distinct:
    """For int32 [rows, any number of columns]."""
    first_rows = values.new_zeros(len(values))
    # What the earlier columns tell apart serves as the batch of the next four.
    for columns in torch.split(values, 4, 1):
        cells = torch.cat([first_rows[:, None], columns], 1)
        first_rows = make_sites(cells, []).find(cells)
    return number_distinct(first_rows)


def ravel_hash(arr: NDArray[Any]) -> NDArray[np.uint64]:
    """Each row's position in the rows' bounding box, with the last axis fastest."""
    hashes = np.zeros(len(arr), np.uint64)
    for column in arr.T if len(arr) else ():
        steps = (column - column.min()).astype(np.uint64)
        hashes = hashes * (steps.max() + np.uint64(1)) + steps
    return hashes


def batch_first(stride: tuple[int, ...], like: Tensor) -> Tensor:
    """A factor for each column of batch-first coordinates."""
    return like.new_tensor((1, *stride))


def to_cells(coordinates: Tensor, stride: tuple[int, ...]) -> Tensor:
    """Divides batch-first integers by a tensor stride. Unless that is 1, it waits to check them."""
    if max(stride) == 1:
        return coordinates
    units = batch_first(stride, coordinates)
    if (is_off := (coordinates % units).any(1)).any():
        raise ValueError(
            f"got the coordinates {coordinates[is_off][0, 1:].tolist()} with the tensor stride "
            f"{list(stride)}; expected multiples of it"
        )
    return coordinates // units


def to_coordinates(cells: Tensor, stride: tuple[int, ...]) -> Tensor:
    """Multiplies batch-first cells by a tensor stride, in place."""
    if len(set(stride)) > 1:
        return cells.mul_(batch_first(stride, cells))
    if stride[0] > 1:
        cells[:, 1:] *= stride[0]
    return cells
