"""The functions around a point transformer's attention."""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from pumice._engine import layers
from pumice._engine.autograd import run_layer
from pumice._engine.dispatch import uncompiled
from pumice._engine.transformer import Order, rotary_layer, serialize_layer
from pumice.torch._tensor import SparseTensor

# The voxels of each order that `serialize` has made and that is still in use.
_SORTED_VOXELS: Any = WeakIdKeyDictionary()


def _check_sparse(op: str, x: object) -> None:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"{op}: got a {type(x).__name__}; expected a SparseTensor")


@uncompiled
def serialize(
    x: SparseTensor, order: Order = "z", *, finer: SparseTensor | None = None, levels: int = 0
) -> Tensor:
    """int32 [voxels]: the rows of `x`, sorted by batch and then along a space-filling curve.

    The first axis is the most significant, and "-trans" swaps the first two. An axis with negative
    cells counts from its least. A Hilbert curve has `(largest cell + 1).bit_length()` levels, on
    which its direction depends. If `x` was pooled from `finer` by a stride of `2 ** levels`, pass
    both to keep the direction of that grid's curve.
    """
    inputs = (x,) if finer is None else (x, finer)
    for tensor in inputs:
        _check_sparse("serialize", tensor)
    if finer is None and levels != 0:
        raise ValueError(f"serialize: got {levels} levels without the `finer` grid")
    layer = serialize_layer(order, None if finer is None else operator.index(levels))
    sites, others = tuple(each._sites for each in inputs), tuple(y._features for y in inputs[1:])
    with torch.no_grad():
        rows = run_layer(x._features, layer, sites, others)[0][0]
    _SORTED_VOXELS[rows] = x._sites, _count_edits(rows)
    return rows


def is_serialized(order: Tensor, x: SparseTensor) -> bool:
    """Whether `serialize` made the order for these voxels, so that it needs no check."""
    sites, edits = _SORTED_VOXELS.get(order, (None, None))
    return sites is not None and x._sites.is_same(sites) and edits == _count_edits(order)


def _count_edits(order: Tensor) -> int:
    with torch._C.DisableTorchFunction():
        return 0 if order.is_inference() else order._version


@uncompiled
def rotary(qkv: SparseTensor, heads: int, base: float = 100) -> SparseTensor:
    """Encodes each voxel's cell in its queries and keys. The channels are [3, heads, size].

    Each axis has an equal share of a head, of 2n channels. Channels i and n + i of a share are
    turned by the angle `cell * base ** (-i / n)`. The values stay as they are.
    """
    _check_sparse("rotary", qkv)
    layer = rotary_layer(operator.index(heads), float(base))
    return qkv.with_features(layers.apply(layer, qkv._features, qkv._sites)[0])
