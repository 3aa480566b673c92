"""Joins sparse tensors."""

from collections.abc import Sequence

import torch

from pumice._engine import deferred, layers
from pumice._engine.dispatch import uncompiled
from pumice.torchsparse._voxels import Voxels
from pumice.torchsparse.tensor import SparseTensor, _assemble

__all__ = ["cat", "generative_add"]


def cat(inputs: Sequence[SparseTensor]) -> SparseTensor:
    """Joins the channels row by row, on the first tensor's coords."""
    joined = deferred.concatenate([x._held for x in inputs])
    return inputs[0]._with(joined or torch.cat([x.feats for x in inputs], 1))


@uncompiled
def generative_add(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The sum on the union of the voxels, which is sorted."""
    if a.stride != b.stride:
        raise ValueError(f"generative_add: got the strides {a.stride} and {b.stride}; expected one")
    total, sites = layers.merge(a.feats, a._find_sites(), b.feats, b._find_sites())
    larger = max(a, b, key=lambda x: len(x.feats))
    return _assemble(total, Voxels(sites, a.stride, a.spatial_range), larger._caches)
