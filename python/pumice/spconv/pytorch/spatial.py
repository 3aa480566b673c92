"""Modules that change a tensor's indices."""

import torch

from pumice._engine.dispatch import uncompiled
from pumice.spconv.pytorch.core import SparseConvTensor
from pumice.spconv.pytorch.modules import SparseModule

__all__ = ["RemoveDuplicate"]


class RemoveDuplicate(SparseModule):
    """Keeps the first row of each index, in the rows' order."""

    @uncompiled
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        distinct, groups = torch.unique(x.indices, dim=0, return_inverse=True)
        rows = torch.arange(len(groups), device=groups.device)
        first = rows.new_empty(len(distinct))
        first.scatter_reduce_(0, groups, rows, "amin", include_self=False)
        return x.select_by_index(first.sort().values)
