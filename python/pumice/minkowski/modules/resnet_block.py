"""ResNet's blocks, with the state dicts of MinkowskiEngine's."""

from typing import Any

from torch import nn

from pumice._engine.deferred import Pending
from pumice._engine.dispatch import runs_only_forward
from pumice.minkowski._pointwise import MinkowskiBatchNorm, MinkowskiReLU
from pumice.minkowski._windowed import MinkowskiConvolution

__all__ = ["BasicBlock", "Bottleneck"]

_BODY = "conv1", "norm1", "relu", "conv2", "norm2", "relu", "conv3", "norm3"


class _Block(nn.Module):
    """Pairs of `conv1` and `norm1` and so on, with ReLUs between them and after the sum."""

    expansion: int
    # Each convolution's size, and which of them has the block's stride.
    _sizes: tuple[int, ...]
    _strided: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: Any = 1,
        dilation: Any = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        for number, size in enumerate(self._sizes, 1):
            width = planes * self.expansion if number == len(self._sizes) else planes
            steps = stride if number == self._strided else 1, dilation if size > 1 else 1
            conv = MinkowskiConvolution(inplanes, width, size, *steps, dimension=dimension)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"norm{number}", MinkowskiBatchNorm(width, momentum=bn_momentum))
            inplanes = width
        self.relu = MinkowskiReLU(inplace=True)
        self.downsample = downsample

    def forward(self, x: Any) -> Any:
        out = self._body(x)
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)

    def _body(self, x: Any) -> Any:
        parts: Any = self._modules
        # Features wait only where no global hook or tracer expects each call, which takes time.
        is_waiting = type(getattr(x, "_held", None)) is Pending
        for name in _BODY[: 3 * len(self._sizes) - 1]:
            part = parts[name]
            x = part.forward(x) if is_waiting and runs_only_forward(part) else part(x)
        return x


class BasicBlock(_Block):
    expansion, _sizes, _strided = 1, (3, 3), 1


class Bottleneck(_Block):
    expansion, _sizes, _strided = 4, (1, 3, 1), 2
