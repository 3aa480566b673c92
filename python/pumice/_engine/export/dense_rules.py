"""How PyTorch's ops on a dense plane become nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from pumice._engine.export.recorder import Recorder, Value
from pumice._engine.export.torch_rules import require, rule
from pumice._engine.sites import PerAxis, per_axis

Extent: TypeAlias = tuple[int, ...]

# The first node of each extent. Later layers go `onto` it, so that their results can be joined.
_PLANES: WeakKeyDictionary[Recorder, dict[Extent, str]] = WeakKeyDictionary()


def _plane(graph: Recorder, tensor: Tensor) -> Value:
    value = graph.value(tensor)
    require(
        value.channels_first and tensor.ndim == 4,
        "its input must be [batches, channels, height, width], and come from `dense()`",
    )
    return value


def _node_of(graph: Recorder, value: Value) -> dict[str, Any]:
    return next(node for node in reversed(graph.nodes) if node["name"] == value.node)


def _pair(name: str, value: PerAxis) -> Extent:
    return per_axis(name, value[0] if isinstance(value, Sequence) and len(value) == 1 else value, 2)


@rule("view", "reshape", "flatten")
def _fold_height(graph: Recorder, result: Tensor, input: Tensor, *_args: Any, **_more: Any) -> Any:
    if input.ndim != 5 or not (volume := graph.value(input)).channels_first:
        return NotImplemented
    batches, channels, depth, height, width = input.shape
    if result.shape != (batches, channels * depth, height, width):
        return NotImplemented
    node = _node_of(graph, volume)
    require(node["op"] == "to_dense", "the height can be folded only straight after `dense()`")
    voxels = replace(volume, node=node["inputs"][0])
    return graph.add("birds_eye_view", [voxels], None, {"depth": depth}, channels=channels * depth)


@rule("permute")
def _move_channels(graph: Recorder, _: Tensor, input: Tensor, *order: Any, dims: Any = None) -> Any:
    value, last = graph.value(input), input.ndim - 1
    axes = dims or (order[0] if isinstance(order[0], Sequence) else order)
    moved = [0, *range(2, last + 1), 1] if value.channels_first else [0, last, *range(1, last)]
    require(
        value.is_dense and [axis % input.ndim for axis in axes] == moved,
        "it may only move a dense tensor's channels to the back or the front",
    )
    return replace(value, channels_first=not value.channels_first)


@rule("pad")
def _pad(
    graph: Recorder,
    _: Tensor,
    input: Tensor,
    pad: Sequence[int],
    mode: str = "constant",
    value: float | None = None,
) -> Value:
    plane = _plane(graph, input)
    require(mode == "constant" and not value, "only padding with zeros is supported")
    require(len(pad) <= 4 and min(pad) >= 0, "it may only add rows and columns")
    left, right, top, bottom = (*pad, 0, 0)[:4]
    return graph.add("zero_pad", [plane], None, {"before": (top, left), "after": (bottom, right)})


def _add_conv(
    graph: Recorder,
    op: str,
    source: tuple[Value, Extent],
    result: Tensor,
    tensors: dict[str, Tensor | None],
    attributes: dict[str, Any],
) -> Value:
    (plane, extent), made = source, tuple(result.shape[2:])
    planes = _PLANES.setdefault(graph, {})
    planes.setdefault(extent, plane.node)
    if made in planes and (made != extent or attributes["stride"] != (1, 1)):
        attributes["onto"] = planes[made]
    value = graph.add(op, [plane], tensors, attributes, channels=result.shape[1])
    planes.setdefault(made, value.node)
    return value


@rule("conv2d")
def _conv(
    graph: Recorder,
    result: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Value:
    require(not graph.follows(weight), "a weight depends on the model's input")
    plane, extent, dilation = (
        _plane(graph, input),
        tuple(input.shape[2:]),
        _pair("dilation", dilation),
    )
    if isinstance(padding, str):
        spans = [(size - 1) * step for size, step in zip(weight.shape[2:], dilation, strict=True)]
        is_even = padding == "valid" or not any(span % 2 for span in spans)
        require(is_even, "'same' padding must be as wide on both sides; pad the input first")
        padding = 0 if padding == "valid" else [span // 2 for span in spans]
    padding = _pair("padding", padding)
    # The convolution pads at no cost, so it takes over the work of a pad before it.
    if (node := _node_of(graph, plane))["op"] == "zero_pad" and node["before"] == node["after"]:
        plane = replace(plane, node=node["inputs"][0])
        extent = tuple(size - 2 * more for size, more in zip(extent, node["before"], strict=True))
        padding = tuple(own + more for own, more in zip(padding, node["before"], strict=True))
    window = {"stride": _pair("stride", stride), "padding": padding, "dilation": dilation}
    tensors = {"weight": weight.permute(2, 3, 1, 0), "bias": bias}
    attributes = {**window, "groups": groups}
    return _add_conv(graph, "dense_conv", (plane, extent), result, tensors, attributes)


@rule("conv_transpose2d")
def _transposed_conv(
    graph: Recorder,
    result: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Value:
    require(not graph.follows(weight), "a weight depends on the model's input")
    source = _plane(graph, input), tuple(input.shape[2:])
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    window["output_padding"] = output_padding
    attributes = {**{name: _pair(name, steps) for name, steps in window.items()}, "groups": groups}
    # From [in, out / groups, height, width] to [height, width, in / groups, out].
    stored = torch.unflatten(weight, 0, (groups, -1)).permute(3, 4, 1, 0, 2).flatten(3)
    tensors = {"weight": stored, "bias": bias}
    return _add_conv(graph, "dense_transposed_conv", source, result, tensors, attributes)
