"""Containers, and ordinary modules that take sparse tensors."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from pumice._engine import fusion
from pumice._engine.autograd import Grids
from pumice.spconv.pytorch.core import SparseConvTensor


class SparseModule(nn.Module):
    """Derive from this for a module that takes a whole sparse tensor inside a SparseSequential."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""


class SparseSequential(SparseModule):
    """Gives any other module the features. Where there are no rows it skips the module, as spconv
    does, unless that has a linear layer, whose channels later layers expect."""

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in [*(args[0].items() if is_named else enumerate(args)), *kwargs.items()]:
            self.add(module, str(name))

    def add(self, module: nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise KeyError(f"SparseSequential already has a module named {name!r}")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int) -> Any:
        return list(self)[index]

    def forward(self, input: Any) -> Any:
        # The compiler of PyTorch 2.4 cannot follow `list(self)`.
        modules = list(self._modules.values() if is_dynamo_compiling() else self)
        return _FUSION.run_all(modules, input, _call)


def _call(module: nn.Module, x: Any) -> Any:
    if is_spconv_module(module) or not isinstance(x, SparseConvTensor):
        return module(x)
    if x.features.shape[0] > 0 or _has_linear_layer(module):
        return x.replace_feature(module(x.features))
    return x


def _has_linear_layer(module: nn.Module) -> bool:
    return any(isinstance(part, nn.Linear) for part in module.modules())


class _OnFeatures(nn.Module):
    """Lets the module that follows this among a class's bases take a sparse tensor too."""

    def forward(self, input: Any) -> Any:
        forward = super().forward
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(forward(input.features))
        return forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    pass


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm):
    pass


class SparseReLU(_OnFeatures, nn.ReLU):
    pass


class SparseIdentity(_OnFeatures, nn.Identity):
    pass


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> Any:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = None
        return x


class PrintTensorMeta(nn.Module):
    """Prints the least, the greatest and the mean of the features."""

    def forward(self, x: Any) -> Any:
        values = x.features if isinstance(x, SparseConvTensor) else x
        print(values.min(), values.max(), values.mean())
        return x


class PrintCurrentTime(nn.Module):
    """Prints the seconds since it was made or reset."""

    def __init__(self) -> None:
        super().__init__()
        self.first_time = time.time()

    def forward(self, x: Any, msg: str = "", reset: bool = False) -> Any:
        self.first_time = time.time() if reset else self.first_time
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        print(msg, time.time() - self.first_time)
        return x


def is_spconv_module(module: object) -> bool:
    return isinstance(module, SparseModule | SparseBatchNorm | SparseReLU)


def is_sparse_conv(module: object) -> bool:
    from pumice.spconv.pytorch.conv import SparseConvolution  # It derives from SparseModule.

    return isinstance(module, SparseConvolution)


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    for name, child in module.named_modules():
        if isinstance(child, SparseModule):
            child._sparse_unique_name = name


def _wrap(stretch: fusion.Stretch, features: Tensor, grids: Grids, grid_of: dict[int, int]) -> Any:
    """Leaves in the result what each convolution would have."""
    x = stretch.x
    for conv, layer, value in stretch.pending:
        # Most submanifold layers find their key there already.
        if x.indice_dict is stretch.x.indice_dict or not (
            conv.subm and x._has_window(conv.indice_key, layer.window)
        ):
            x = conv._wrap(x, layer, features, grids[grid_of[value]])
    return x.replace_feature(features) if x is stretch.x else x


_FUSION = fusion.Fusion(SparseConvTensor, SparseModule, _wrap)
_FUSION.rules |= {SparseBatchNorm: fusion.add_batch_norm, SparseReLU: fusion.add_relu}
_FUSION.rules[SparseSequential.forward] = fusion.add_sequence
