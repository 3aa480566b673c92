"""PyTorch's own modules, applied to the features."""

from typing import Any

import torch
from torch import nn

from pumice._engine import deferred
from pumice._engine.deferred import Pending
from pumice._engine.dispatch import runs_only_forward
from pumice.minkowski._features import Features, require
from pumice.minkowski._windowed import MinkowskiModuleBase


class MinkowskiLinear(nn.Module):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: Features) -> Features:
        return require(self, input, Features)._with(self.linear(input.F))


class MinkowskiSinusoidal(MinkowskiModuleBase):
    def __init__(self, in_channel: int, out_channel: int) -> None:
        super().__init__()
        self.in_channel, self.out_channel = in_channel, out_channel
        self.kernel = nn.Parameter(torch.rand(in_channel, out_channel))
        self.bias = nn.Parameter(torch.rand(1, out_channel))
        self.coef = nn.Parameter(torch.rand(1, out_channel))

    def forward(self, input: Features) -> Features:
        phases = require(self, input, Features).F @ self.kernel + self.bias
        return input._with(phases.sin() * self.coef)


class MinkowskiBatchNorm(nn.Module):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        self.bn: Any = nn.BatchNorm1d(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, input: Features) -> Features:
        norm: Any = self._modules["bn"]
        held, out = getattr(input, "_held", None), None
        if type(held) is Pending and type(norm) is nn.BatchNorm1d and runs_only_forward(norm):
            out = deferred.normalize(held, norm)
        return input._with(out) if out else require(self, input, Features)._with(norm(input.F))


class MinkowskiSyncBatchNorm(MinkowskiBatchNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)
        self.bn = _synchronized(self.bn, process_group)

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Module, process_group: Any = None) -> nn.Module:
        """Replaces each MinkowskiBatchNorm, and keeps its parameters and buffers."""
        if isinstance(module, MinkowskiBatchNorm):
            converted = cls(module.bn.num_features).train(module.training)
            converted.bn = _synchronized(module.bn, process_group)
            return converted
        for name, child in module.named_children():
            module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module


def _synchronized(norm: nn.Module, process_group: Any) -> Any:
    return nn.SyncBatchNorm.convert_sync_batchnorm(norm, process_group)  # type: ignore[no-untyped-call]


class MinkowskiNonlinearityBase(MinkowskiModuleBase):
    """Makes a `MODULE` of its arguments."""

    MODULE: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.module = self.MODULE(*args, **kwargs)

    def forward(self, input: Features) -> Features:
        module: Any = self._modules["module"]
        held, out = getattr(input, "_held", None), None
        if type(held) is Pending and type(module) is nn.ReLU and runs_only_forward(module):
            out = deferred.relu(held, module.inplace)
        return input._with(out) if out else require(self, input, Features)._with(module(input.F))


def _wrapping(kind: type[nn.Module]) -> type[MinkowskiNonlinearityBase]:
    return type(f"Minkowski{kind.__name__}", (MinkowskiNonlinearityBase,), {"MODULE": kind})


MinkowskiAlphaDropout = _wrapping(nn.AlphaDropout)
MinkowskiCELU = _wrapping(nn.CELU)
MinkowskiDropout = _wrapping(nn.Dropout)
MinkowskiELU = _wrapping(nn.ELU)
MinkowskiGELU = _wrapping(nn.GELU)
MinkowskiHardshrink = _wrapping(nn.Hardshrink)
MinkowskiHardsigmoid = _wrapping(nn.Hardsigmoid)
MinkowskiHardswish = _wrapping(nn.Hardswish)
MinkowskiHardtanh = _wrapping(nn.Hardtanh)
MinkowskiLeakyReLU = _wrapping(nn.LeakyReLU)
MinkowskiLogSigmoid = _wrapping(nn.LogSigmoid)
MinkowskiLogSoftmax = _wrapping(nn.LogSoftmax)
MinkowskiPReLU = _wrapping(nn.PReLU)
MinkowskiRReLU = _wrapping(nn.RReLU)
MinkowskiReLU = _wrapping(nn.ReLU)
MinkowskiReLU6 = _wrapping(nn.ReLU6)
MinkowskiSELU = _wrapping(nn.SELU)
MinkowskiSiLU = _wrapping(nn.SiLU)
MinkowskiSigmoid = _wrapping(nn.Sigmoid)
MinkowskiSoftmax = _wrapping(nn.Softmax)
MinkowskiSoftmin = _wrapping(nn.Softmin)
MinkowskiSoftplus = _wrapping(nn.Softplus)
MinkowskiSoftshrink = _wrapping(nn.Softshrink)
MinkowskiSoftsign = _wrapping(nn.Softsign)
MinkowskiTanh = _wrapping(nn.Tanh)
MinkowskiTanhshrink = _wrapping(nn.Tanhshrink)
MinkowskiThreshold = _wrapping(nn.Threshold)
