"""Modules that hold others, and run each stretch of plain layers as one op."""

from typing import Any

from torch import Tensor, nn

from pumice._engine import fusion
from pumice._engine.autograd import Grids
from pumice._engine.layers import describe_conv
from pumice.torch._layers import InverseConv, Module, StridedConv, SubmanifoldConv, TransposedConv
from pumice.torch._tensor import SparseTensor, assemble


class Sequential(nn.Sequential, Module):
    """Gives a `pumice.torch.Module` the sparse tensor, and any other module its features."""

    def forward(self, input: Any) -> Any:
        return _FUSION.run_all(list(self), input, _call)

    # PyTorch's own operators give a plain nn.Sequential.
    def __add__(self, other: nn.Sequential) -> "Sequential":
        return Sequential(*super().__add__(other))

    def __mul__(self, other: int) -> "Sequential":
        return Sequential(*super().__mul__(other))


class Residual(Module):
    """`body(x) + shortcut(x)`, or without a shortcut `body(x) + x`. Each is called as Sequential
    would call it."""

    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body = body
        self.shortcut = nn.Identity() if shortcut is None else shortcut

    def forward(self, input: SparseTensor) -> SparseTensor:
        fused = _FUSION.run_stretch([self], 0, input)
        out: SparseTensor = (
            fused[1] if fused else _call(self.body, input) + _call(self.shortcut, input)
        )
        return out


def _call(module: nn.Module, x: Any) -> Any:
    if isinstance(x, SparseTensor) and not isinstance(module, Module):
        return x.with_features(module(x.features))
    return module(x)


def _add_conv(stretch: fusion.Stretch, conv: Any, value: int) -> int:
    layer, parameters = describe_conv(
        conv, None if conv._is_pointwise else conv._window, conv.allow_tf32, False, None
    )
    return stretch.add(layer, (value,), parameters)


def _add_inverse(stretch: fusion.Stretch, conv: Any, value: int) -> int | None:
    maker = stretch.makers[value]
    if maker > 0:
        forward, (source, *_), _, _ = stretch.steps[maker - 1]
        window = forward.window
    elif maker == 0 and (origin := stretch.x._sites.origin) is not None:
        (stretch.target, window), source = origin, -1
    else:
        return None
    if window is None or window.size != conv.kernel_size:
        return None
    layer, parameters = describe_conv(conv, window, conv.allow_tf32, False, "from")
    return stretch.add(layer, (value,), parameters, source)


def _add_residual(stretch: fusion.Stretch, residual: Any, value: int) -> int | None:
    other = stretch.add_all([residual._modules["shortcut"]], value)
    result = stretch.add_all([residual._modules["body"]], value)
    return None if result is None or other is None else stretch.add_sum(result, other)


def _wrap(stretch: fusion.Stretch, features: Tensor, grids: Grids, grid_of: dict[int, int]) -> Any:
    x = stretch.x
    return assemble(features, grids[grid_of[len(stretch.steps)]] or x._sites, x._batches)


_FUSION = fusion.Fusion(SparseTensor, Module, _wrap)
_FUSION.rules |= {
    SubmanifoldConv.forward: _add_conv,
    StridedConv.forward: _add_conv,
    TransposedConv.forward: _add_conv,
    InverseConv.forward: _add_inverse,
    Sequential.forward: fusion.add_sequence,
    Residual.forward: _add_residual,
}
