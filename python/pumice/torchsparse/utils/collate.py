"""Joins a data set's samples into a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pumice.torchsparse import _conventions
from pumice.torchsparse.tensor import SparseTensor

__all__ = ["sparse_collate", "sparse_collate_fn"]


def sparse_collate(inputs: Sequence[SparseTensor]) -> SparseTensor:
    """Each tensor's coords, which may be arrays, get a column with its number."""
    if len(strides := {x.stride for x in inputs}) != 1:
        raise ValueError(f"sparse_collate: got the strides {sorted(strides)}; expected one")
    side = (0, 1) if _conventions.is_1_4 else (1, 0)
    coords = [
        torch.nn.functional.pad(torch.as_tensor(x.coords), side, value=batch)
        for batch, x in enumerate(inputs)
    ]
    feats = [torch.as_tensor(x.feats) for x in inputs]
    return SparseTensor(torch.cat(feats), torch.cat(coords), inputs[0].stride)


def sparse_collate_fn(inputs: Sequence[Any]) -> Any:
    """For samples that are dicts: joins their sparse tensors, stacks their arrays, and lists the
    rest. Other samples stay as they are."""
    if not isinstance(inputs[0], dict):
        return inputs
    return {name: _collate([sample[name] for sample in inputs]) for name in inputs[0]}


def _collate(values: list[Any]) -> Any:
    if isinstance(values[0], np.ndarray | torch.Tensor):
        return torch.stack([torch.as_tensor(value) for value in values])
    if isinstance(values[0], SparseTensor):
        return sparse_collate(values)
    return sparse_collate_fn(values)
