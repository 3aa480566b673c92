"""Layers that work on each batch as a whole."""

from typing import Any

import torch
from torch import nn

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice.minkowski._features import Features, require
from pumice.minkowski._options import BroadcastMode, PoolingMode
from pumice.minkowski._tensor import SparseTensor, assemble
from pumice.minkowski._windowed import MinkowskiModuleBase

_POOLS = {
    "SUM": layers.GLOBAL_SUM_POOL,
    "AVG": layers.GLOBAL_AVERAGE_POOL,
    "MAX": layers.GLOBAL_MAX_POOL,
}


class MinkowskiGlobalPooling(MinkowskiModuleBase):
    """Gives a row for each batch up to the manager's highest. One without voxels gets 0."""

    _default_mode = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX

    def __init__(self, mode: PoolingMode | None = None) -> None:
        super().__init__()
        self.pooling_mode = self._default_mode if mode is None else PoolingMode(mode)
        if not self.pooling_mode.name.startswith("GLOBAL"):
            raise ValueError(f"the mode is {self.pooling_mode.name}; expected a GLOBAL one")

    @uncompiled
    def forward(self, input: Features, coordinates: Any = None) -> SparseTensor:
        if coordinates is not None:
            raise NotImplementedError(f"{type(self).__name__} cannot be given `coordinates`")
        origin = require(self, input, Features)._manager._origin()
        layer = _POOLS[self.pooling_mode.name.split("_")[1]]
        out, _ = layers.apply(layer, input.F, input._rows.sites, origin.sites.rows)
        return assemble(out, origin, input._manager)


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    pass


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    _default_mode = PoolingMode.GLOBAL_SUM_POOLING_PYTORCH_INDEX


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    _default_mode = PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX


class MinkowskiBroadcast(MinkowskiModuleBase):
    """Gives each row of `input` its batch's row of `input_glob`."""

    @uncompiled
    def forward(self, input: Features, input_glob: SparseTensor) -> Features:
        values, sites = require(self, input_glob, SparseTensor).F, input._rows.sites
        return input._with(self._join(input.F, layers.broadcast(values, sites)))

    def _join(self, own: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return spread


class MinkowskiBroadcastAddition(MinkowskiBroadcast):
    operation_type = BroadcastMode.ELEMENTWISE_ADDITON

    def _join(self, own: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return own + spread


class MinkowskiBroadcastMultiplication(MinkowskiBroadcast):
    operation_type = BroadcastMode.ELEMENTWISE_MULTIPLICATION

    def _join(self, own: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return own * spread


class MinkowskiBroadcastConcatenation(MinkowskiBroadcast):
    def _join(self, own: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
        return torch.cat([own, spread], 1)


class MinkowskiInstanceNorm(MinkowskiModuleBase):
    """Standardizes each channel over each batch. `weight` and `bias` are [1, channels]."""

    eps = 1e-8

    def __init__(self, num_features: int, dimension: int = -1) -> None:
        """`dimension` has no effect. Networks from before 0.5 still give it."""
        super().__init__()
        self.num_features = num_features
        self.weight = nn.Parameter(torch.ones(1, num_features))
        self.bias = nn.Parameter(torch.zeros(1, num_features))

    def reset_parameters(self) -> None:
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"nchannels={self.num_features}"

    @uncompiled
    def forward(self, input: Features) -> Features:
        features, sites = require(self, input, Features).F, input._rows.sites
        if features.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__}: got {features.shape[1]} channels; expected "
                f"{self.num_features}"
            )
        standard = layers.instance_norm(features, sites, self.num_features, self.eps)
        return input._with(standard * self.weight + self.bias)


class MinkowskiStableInstanceNorm(MinkowskiInstanceNorm):
    eps = 1e-6
