"""Modules of several tensors."""

import functools
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from pumice.spconv.pytorch.core import SparseConvTensor
from pumice.spconv.pytorch.functional import sparse_add
from pumice.spconv.pytorch.modules import SparseModule

if TYPE_CHECKING:
    from typing_extensions import Self


class _Table(SparseModule):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size

    def _aligned_features(self, tensors: list[SparseConvTensor]) -> list[torch.Tensor]:
        grids = {(x.features.shape[0], *map(int, x.spatial_shape)) for x in tensors}
        if len(grids) != 1:
            raise ValueError(
                f"{type(self).__name__}: got rows and spatial shapes {sorted(grids)}; expected "
                "tensors with the same indices"
            )
        return [x.features for x in tensors]


class JoinTable(_Table):
    def forward(self, input: list[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(torch.cat(self._aligned_features(input), 1))


class AddTable(_Table):
    def forward(self, input: list[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(functools.reduce(torch.add, self._aligned_features(input)))


class AddTableMisaligned(_Table):
    def forward(self, input: list[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)


class ConcatTable(SparseModule):
    """Gives its input to each of its modules, and lists their results."""

    def add(self, module: nn.Module) -> "Self":
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values() if module is not None]

    def input_spatial_size(self, out_size: Any) -> Any:
        first: Any = self._modules["0"]
        return first.input_spatial_size(out_size)
