"""Layers that choose, join or interpolate rows."""

from typing import Any

import torch
from torch import Tensor

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice.minkowski._features import require
from pumice.minkowski._tensor import SparseTensor, assemble, unite
from pumice.minkowski._windowed import MinkowskiModuleBase


class MinkowskiPruning(MinkowskiModuleBase):
    """Keeps the rows where `mask` is true, in order."""

    @uncompiled
    def forward(self, input: SparseTensor, mask: Tensor) -> SparseTensor:
        grid, manager = require(self, input, SparseTensor)._rows, input._manager
        keep = mask.bool() if mask.dtype is torch.uint8 else mask
        features, sites = layers.prune(input.F, grid.sites, keep.to(input.device))
        return assemble(features, manager._add(grid.stride, "pruned", sites), manager)


class MinkowskiUnion(MinkowskiModuleBase):
    """Adds tensors on the union of their voxels."""

    @uncompiled
    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        if len(inputs) < 2:
            raise ValueError(f"MinkowskiUnion: got {len(inputs)} tensors; expected at least 2")
        return unite([require(self, x, SparseTensor) for x in inputs])


class MinkowskiInterpolation(MinkowskiModuleBase):
    """`features_at_coordinates`, and if asked the pairs of rows and their weights."""

    def __init__(self, return_kernel_map: bool = False, return_weights: bool = False) -> None:
        super().__init__()
        self.return_kernel_map, self.return_weights = return_kernel_map, return_weights

    def forward(self, input: SparseTensor, tfield: Tensor) -> Any:
        results: list[Any] = [require(self, input, SparseTensor).features_at_coordinates(tfield)]
        if not (self.return_kernel_map or self.return_weights):
            return results[0]
        *pairs, weights = input._manager.interpolation_map_weight(input.coordinate_key, tfield)
        results += [tuple(pairs)] if self.return_kernel_map else []
        return (*results, weights) if self.return_weights else tuple(results)


@uncompiled
def spmm(
    rows: Tensor,
    cols: Tensor,
    vals: Tensor,
    size: Any,
    mat: Tensor,
    is_sorted: bool = False,
    cuda_spmm_alg: int = 1,
) -> Tensor:
    """A sparse matrix of this size, with `vals` at `rows` and `cols`, times `mat`."""
    for name, index, limit in (("rows", rows, size[0]), ("cols", cols, len(mat))):
        if (is_outside := (index < 0) | (index >= limit)).any():
            raise IndexError(f"spmm: {name} holds {index[is_outside][0]}; the size is {limit}")
    terms = layers.gather_rows(mat, cols[:, None], vals[:, None])
    return layers.scatter_rows(terms, rows[:, None], size[0])
