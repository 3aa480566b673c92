"""The modules of point transformers."""

from typing import Literal

from torch import Tensor, nn

from pumice._engine import attention
from pumice._engine.autograd import run_layer
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import PerAxis
from pumice._engine.transformer import unpool_layer
from pumice.torch._layers import Module, _Pool, _sites_of
from pumice.torch._tensor import SparseTensor, assemble
from pumice.torch._transformer_ops import is_serialized, rotary, serialize

_POOL_OPS = {"max": "max_pool", "mean": "average_pool", "sum": "sum_pool"}


class GridPool(_Pool):
    """Reduces the voxels that share `floor(cell / stride)` to one voxel at that cell."""

    def __init__(
        self, stride: PerAxis = 2, reduce: Literal["max", "mean", "sum"] = "max", *, dims: int = 3
    ) -> None:
        if reduce not in _POOL_OPS:
            raise ValueError(f"GridPool: `reduce` is {reduce!r}; expected 'max', 'mean' or 'sum'")
        super().__init__(stride, rule="cells", dims=dims)
        self._op, self._reduce = _POOL_OPS[reduce], reduce

    def extra_repr(self) -> str:
        return f"stride={self._window.stride}, reduce={self._reduce!r}"


class Unpool(Module):
    """Leads back to the inputs of the pool or convolution that made these voxels. Each gets its
    parent's row, or where windows overlap, the sum of its parents' rows."""

    @uncompiled
    def forward(self, x: SparseTensor) -> SparseTensor:
        sites = _sites_of(self, x)
        if (origin := sites.origin) is None:
            raise ValueError(
                "Unpool: no pool or convolution made these voxels, so there is nothing to undo"
            )
        layer = unpool_layer(origin.window)
        outputs, fine = run_layer(x._features, layer, (sites, origin.inputs), (None,))
        return assemble(outputs[0], fine, x._batches)


class PatchAttention(Module):
    """Self-attention within patches of `patch_size` voxels that follow each other in an order from
    `ops.serialize`, between the linear layers `qkv` and `proj`. With `rotary_base`, the queries and
    keys get `ops.rotary`. `scale` is by default one over the root of a head's channels."""

    def __init__(
        self,
        channels: int,
        heads: int,
        patch_size: int = 1024,
        *,
        qkv_bias: bool = True,
        scale: float | None = None,
        rotary_base: float | None = None,
    ) -> None:
        super().__init__()
        if min(channels, heads, patch_size) < 1 or channels % heads:
            raise ValueError(
                f"PatchAttention: got {channels} channels in {heads} heads, and patches of "
                f"{patch_size}; each must be positive, and the heads must divide the channels"
            )
        self.heads, self.patch_size, self.scale = heads, patch_size, scale
        self.rotary_base = rotary_base
        self.qkv = nn.Linear(channels, 3 * channels, qkv_bias)
        self.proj = nn.Linear(channels, channels)

    def extra_repr(self) -> str:
        rotary = "" if self.rotary_base is None else f", rotary_base={self.rotary_base}"
        return f"heads={self.heads}, patch_size={self.patch_size}{rotary}"

    @uncompiled
    def forward(self, x: SparseTensor, order: Tensor | None = None) -> SparseTensor:
        """Without an `order` it sorts the voxels in Z-order itself. Layers can share one."""
        sites = _sites_of(self, x)
        if order is None:
            order = serialize(x)
        elif not is_serialized(order, x):
            attention.check_order(order, sites)
        qkv = x.with_features(self.qkv(x.features))
        if self.rotary_base is not None:
            qkv = rotary(qkv, self.heads, self.rotary_base)
        sizes = self.heads, self.patch_size
        mixed = attention.patch_attention(qkv.features, sites, order, *sizes, self.scale)
        return x.with_features(self.proj(mixed))
