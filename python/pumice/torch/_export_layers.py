"""How each sparse layer becomes a node. Each rule takes the recorder, then the op's result and its
arguments."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from pumice.torch import _ops
from pumice.torch._recorder import Recorder, Unsupported, Value
from pumice.torch._sites import Link, Sites


def _geometry(graph: Recorder, link: Link) -> dict[str, Any]:
    window = link.window
    if link.role == "inverse":
        return {"of": graph.node_undone_by(link)}
    if window.kind == "submanifold":
        return {"dilation": window.dilation}
    steps = {"stride": window.stride, "padding": window.padding, "dilation": window.dilation}
    if link.role == "onto":
        return {**steps, "onto": graph.node_on(link.outputs)}
    return {**steps, "rule": "cells"} if window.by_cells else steps


def _add_linked(
    graph: Recorder,
    op: str,
    features: Tensor,
    link: Link,
    tensors: dict[str, Tensor | None],
    attributes: dict[str, Any],
    channels: int,
) -> Value:
    x = graph.value(features, link.inputs)
    attributes = {**attributes, **_geometry(graph, link)}
    value = graph.add(op, [x], tensors, attributes, channels=channels, sites=link.outputs)
    if link.role == "makes":
        graph.remember_link(value, link)
    return value


def _convolve(
    graph: Recorder,
    _result: Tensor,
    features: Tensor,
    link: Link | None,
    weight: Tensor,
    bias: Tensor | None,
    settings: _ops.Settings,
) -> Value:
    graph.constant(weight)
    size, channels = () if link is None else link.window.size, settings.out_channels
    if settings.out_first:
        weight = weight.reshape(channels, math.prod(size), -1).permute(1, 2, 0)
    tensors = {"weight": weight.reshape(*size, -1, channels), "bias": bias}
    attributes = {"groups": settings.groups} if settings.groups > 1 else {}
    if link is None:
        return graph.add("linear", [graph.value(features)], tensors, attributes, channels=channels)
    op = "inverse_conv" if link.role == "inverse" else f"{link.window.kind}_conv"
    return _add_linked(graph, op, features, link, tensors, attributes, channels)


def _pool(graph: Recorder, result: Tensor, features: Tensor, link: Link, is_max: bool) -> Value:
    if link.window.kind == "submanifold":
        raise Unsupported("a model file has no submanifold pool")
    op = "max_pool" if is_max else "average_pool"
    return _add_linked(graph, op, features, link, {}, {"size": link.window.size}, result.shape[1])


def _global_pool(
    graph: Recorder, _result: Tensor, features: Tensor, sites: Sites, is_max: bool, _batches: int
) -> Value:
    op = "global_max_pool" if is_max else "global_average_pool"
    return graph.add(op, [graph.value(features, sites)], sites=None)


def _prune(
    graph: Recorder, result: tuple[Tensor, Sites], features: Tensor, sites: Sites, keep: Tensor
) -> Value:
    if not graph.follows(keep) or (mask := graph.value_or_mask(keep)).threshold is None:
        raise Unsupported("the mask must be `score > number`, with a score from the model")
    inputs = [graph.value(features, sites), replace(mask, threshold=None)]
    return graph.add("prune", inputs, attributes={"threshold": mask.threshold}, sites=result[1])


def _merge(graph: Recorder, result: tuple[Tensor, Sites], *operands: Any) -> Value:
    inputs = [graph.value(*operands[:2]), graph.value(*operands[2:])]
    return graph.add("add", inputs, sites=result[1])


def _to_dense(
    graph: Recorder, _result: Tensor, features: Tensor, sites: Sites, _batches: int, first: bool
) -> Value:
    x = graph.value(features, sites)
    return graph.add("to_dense", [x], sites=None, is_dense=True, channels_first=first)


def _from_dense(graph: Recorder, result: tuple[Tensor, Sites], dense: Tensor, first: bool) -> Value:
    x = graph.value(dense)
    if not x.is_dense or x.channels_first != first:
        raise Unsupported("its input must come from `dense()`, with the same layout")
    return graph.add("from_dense", [x], sites=result[1], is_dense=False, channels_first=False)


RULES: dict[Callable[..., Any], Callable[..., Value]] = {
    _ops.convolve: _convolve,
    _ops.pool: _pool,
    _ops.global_pool: _global_pool,
    _ops.prune: _prune,
    _ops.merge: _merge,
    _ops.to_dense: _to_dense,
    _ops.from_dense: _from_dense,
}
