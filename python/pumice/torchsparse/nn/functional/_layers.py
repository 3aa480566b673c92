"""Activations, global pools and cropping."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pumice._engine import deferred, layers
from pumice._engine.dispatch import uncompiled
from pumice.torchsparse import _conventions
from pumice.torchsparse._voxels import Voxels
from pumice.torchsparse.nn.utils import fapply
from pumice.torchsparse.tensor import SparseTensor, _assemble
from pumice.torchsparse.utils.tensor_cache import _default_cache


def relu(input: SparseTensor, inplace: bool = True) -> SparseTensor:
    held: Any = getattr(input, "_held", None)
    out = deferred.relu(held, inplace) if type(held) is deferred.Pending else None
    return input._with(out) if out else fapply(input, functional.relu, inplace)


def leaky_relu(
    input: SparseTensor, negative_slope: float = 0.1, inplace: bool = True
) -> SparseTensor:
    return fapply(input, functional.leaky_relu, negative_slope, inplace)


def silu(input: SparseTensor, inplace: bool = True) -> SparseTensor:
    return fapply(input, functional.silu, inplace)


@uncompiled
def global_avg_pool(inputs: SparseTensor) -> Tensor:
    """[batches, channels]. A batch without voxels gives 0."""
    return layers.apply(layers.GLOBAL_AVERAGE_POOL, inputs.feats, inputs._find_sites())[0]


@uncompiled
def global_max_pool(inputs: SparseTensor) -> Tensor:
    """[batches, channels]. A batch without voxels gives 0."""
    return layers.apply(layers.GLOBAL_MAX_POOL, inputs.feats, inputs._find_sites())[0]


@uncompiled
def spcrop(
    input: SparseTensor,
    coords_min: Sequence[int] | None = None,
    coords_max: Sequence[int] | None = None,
) -> SparseTensor:
    """The rows whose x, y and z are at least `coords_min` and less than `coords_max`."""
    positions = _conventions.batch_first(input.coords)[:, 1:]
    is_inside = torch.ones_like(positions, dtype=torch.bool)
    if coords_min is not None:
        is_inside &= positions >= positions.new_tensor(coords_min)
    if coords_max is not None:
        is_inside &= positions < positions.new_tensor(coords_max)
    feats, sites = layers.prune(input.feats, input._find_sites(), is_inside.all(1))
    return _assemble(feats, Voxels(sites, input.stride, input.spatial_range), _default_cache())
