"""Between points and voxels."""

import torch
from torch import Tensor

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice.torchsparse import _conventions
from pumice.torchsparse.nn.utils import get_kernel_offsets


def fnv_hash(coords: Tensor) -> Tensor:
    """FNV-1a over the last axis, a 32-bit word at a time, folded to 60 bits."""
    hashes = coords.new_full(coords.shape[:-1], 0xCBF29CE484222325 - 2**64, dtype=torch.int64)
    for word in (coords.long() & 0xFFFFFFFF).unbind(-1):
        hashes.bitwise_xor_(word).mul_(0x100000001B3)
    return (hashes >> 60 & 0xF) ^ (hashes & 2**60 - 1)


def find_sorted(keys: Tensor, values: Tensor, queries: Tensor, absent: int) -> Tensor:
    """For each query, the value of the first of the ascending keys that equals it."""
    if len(keys) == 0:
        return values.new_full(queries.shape, absent)
    places = torch.searchsorted(keys, queries.contiguous()).clamp_(max=len(keys) - 1)
    return torch.where(keys[places] == queries, values[places], absent)


def sphash(coords: Tensor, offsets: Tensor | None = None) -> Tensor:
    """int64 [rows]; or with offsets [taps, 3], the hashes [taps, rows] of the moved coords."""
    if coords.dtype != torch.int32 or coords.shape[1:] != (4,):
        raise ValueError(
            f"sphash: got {coords.dtype} {list(coords.shape)}; expected int32 [rows, 4]"
        )
    if offsets is None:
        return fnv_hash(coords)
    if offsets.dtype != torch.int32 or offsets.shape[1:] != (3,):
        raise ValueError(
            f"sphash: got {offsets.dtype} offsets {list(offsets.shape)}; expected int32 [taps, 3]"
        )
    steps = torch.nn.functional.pad(offsets, (0, 1) if _conventions.is_1_4 else (1, 0))
    return fnv_hash(coords + steps[:, None])


def sphashquery(queries: Tensor, references: Tensor) -> Tensor:
    """For each query, the first position among the references that holds it, or -1."""
    keys, positions = references.sort(stable=True)
    return find_sorted(keys, positions, queries, -1)


def spcount(coords: Tensor, num: int) -> Tensor:
    """int32 [num]: how often `coords` holds each number."""
    count = int(num)
    bins = torch.where((coords < 0) | (coords >= count), count, coords)
    totals = coords.new_zeros(count + 1, dtype=torch.int32)
    return totals.index_add_(0, bins, torch.ones_like(bins, dtype=torch.int32))[:count]


@uncompiled
def spvoxelize(feats: Tensor, coords: Tensor, counts: Tensor) -> Tensor:
    """For each voxel, the sum of its points' features over its count. `coords` has each point's
    voxel; a number that is none, such as -1, leaves the point out."""
    if coords.shape != feats.shape[:1]:
        raise ValueError(
            f"spvoxelize: got voxels of shape {list(coords.shape)} for {len(feats)} points; "
            "expected one for each"
        )
    # The sums are in 32 bits or more, so that many points cannot overflow them.
    totals = layers.scatter_rows(
        feats.to(torch.promote_types(feats.dtype, torch.float32)), coords[:, None], len(counts)
    )
    return (totals / counts.clamp(min=1)[:, None]).to(feats.dtype)


@uncompiled
def spdevoxelize(feats: Tensor, coords: Tensor, weights: Tensor) -> Tensor:
    """For each point, the weighted sum of the voxels that `coords` [points, 8] lists. A number that
    is no voxel, such as -1, adds nothing. The weights get no gradient."""
    return layers.gather_rows(feats, coords, weights)


@torch.no_grad()
def calc_ti_weights(coords: Tensor, idx_query: Tensor, scale: float = 1) -> Tensor:
    """The trilinear weights of the 8 corners of each point's cell, scaled to sum to 1 over those
    whose `idx_query` is not -1. Both are [points, 8] in 2.1 and [8, points] in 1.4. The positions
    are the first three columns of `coords`."""
    exists = (idx_query.T if _conventions.is_1_4 else idx_query) != -1
    scaled = coords[:, None, :3] / scale
    fractions = scaled - scaled.floor()
    is_upper = get_kernel_offsets(2, device=coords.device).bool()
    weights = torch.where(is_upper, fractions, 1 - fractions).prod(2) * exists
    weights /= weights.sum(1, keepdim=True) + 1e-8
    return weights.T.contiguous() if _conventions.is_1_4 else weights
