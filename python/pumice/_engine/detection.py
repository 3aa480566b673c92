"""The layers of detectors."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pumice._engine.autograd import run_layer
from pumice._engine.graph import Layer, Rows
from pumice._engine.sites import Sites


@functools.cache
def _join_layer(scales: tuple[int, ...]) -> Layer:
    rows: Rows = "voxels"
    return Layer("join_scales", {"scales": scales}, inputs=(rows,) * len(scales), makes_voxels=True)


def join_scales(
    features: Sequence[Tensor], sites: Sequence[Sites], scales: Sequence[int]
) -> tuple[Tensor, Sites]:
    """Sums the rows that meet when each first coordinate is 0 and the others are scaled."""
    first, *others = features
    outputs, joined = run_layer(first, _join_layer(tuple(scales)), tuple(sites), tuple(others))
    return outputs[0], joined


@functools.lru_cache(64)
def _boxes_layer(op: str, attributes: str, rows: Rows) -> Layer:
    return Layer(op, json.loads(attributes), inputs=(rows,), output="boxes")


def find_boxes(
    op: str, attributes: dict[str, Any], logits: Tensor, sites: Sites | None, batches: int
) -> Tensor:
    """Runs `anchor_boxes` or `center_boxes` on voxels, or on a dense plane with channels last."""
    layer = _boxes_layer(op, json.dumps(attributes), "dense" if sites is None else "voxels")
    logits = logits.detach().float() if logits.dtype == torch.float64 else logits.detach()
    return run_layer(logits, layer, (sites,), (), batches)[0][0]
