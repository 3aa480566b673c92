"""Sparse convolution for PyTorch, on the CPU and CUDA."""

from pumice._engine.export import export
from pumice._engine.export.recorder import ExportError
from pumice.torch import _layers
from pumice.torch import ops as ops
from pumice.torch._containers import Residual, Sequential
from pumice.torch._layers import *  # noqa: F403
from pumice.torch._neighbor_layers import NeighborConv, NeighborConvTranspose
from pumice.torch._tensor import SparseTensor, cat, prune, voxelize
from pumice.torch._transformer_layers import GridPool, PatchAttention, Unpool

__all__ = [
    "ExportError",
    "GridPool",
    "NeighborConv",
    "NeighborConvTranspose",
    "PatchAttention",
    "Residual",
    "Sequential",
    "SparseTensor",
    "Unpool",
    "cat",
    "export",
    "ops",
    "prune",
    "voxelize",
]
__all__ += _layers.__all__

# Pickles then name these by their public paths, which will last.
for _name in __all__:
    if _name != "ops":
        globals()[_name].__module__ = __name__
