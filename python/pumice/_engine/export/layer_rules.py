"""How Pumice's own layers become nodes. Each rule takes the recorder, then the op's result and its
arguments."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from pumice._engine import layers
from pumice._engine.autograd import run_layer
from pumice._engine.export.recorder import Recorder, Unsupported, Value
from pumice._engine.graph import Layer
from pumice._engine.sites import Sites, Window


def _layer(
    graph: Recorder,
    result: Any,
    first: Tensor,
    layer: Layer,
    sites: Any,
    others: Any = (),
    *_settings: Any,
) -> Value:
    """Writes a layer's own op, attributes and parameters."""
    if not layer.is_in_files:
        raise Unsupported("a model file has no such op")
    (output, *_), output_sites = result
    tensors, attributes = (first, *others), dict(layer.attributes)
    if layer is layers.PRUNE:
        if (
            not graph.follows(others[0])
            or (mask := graph.value_or_mask(others[0])).threshold is None
        ):
            raise Unsupported("the mask must be `score > number`, with a score from the model")
        inputs = [graph.value(first, sites[0]), replace(mask, threshold=None)]
        attributes["threshold"] = mask.threshold
    else:
        given = zip(tensors, sites, layer.inputs, strict=False)
        inputs = [graph.value(x, on if rows == "voxels" else None) for x, on, rows in given]
    if inputs[0].channels_first or (layer.inputs[0] == "dense" and not inputs[0].is_dense):
        raise Unsupported("its input must come from `dense()`, with the same layout")
    if layer.reference == "onto" and _is_first_to_make(graph, layer.window, sites[0], output_sites):
        attributes |= layers.window_attributes(layer.window)  # type: ignore[arg-type]
    elif layer.reference == "onto":
        attributes["onto"] = graph.node_on(output_sites)
    elif layer.reference == "from":
        attributes["of"] = graph.node_with_window(layer.window, output_sites)
    by_role = zip(layer.parameters, tensors[len(sites) :], strict=True)
    parameters = {role: _stored(layer, role, graph.constant(x)) for role, x in by_role}
    rows: dict[str, Any] = {}
    if layer.inputs[0] != "points":
        is_dense = layer.output == "dense"
        rows = {"sites": output_sites if layer.output == "voxels" else None, "is_dense": is_dense}
    channels = output.shape[-1] if output.ndim > 1 else 0
    value = graph.add(layer.op, inputs, parameters, attributes, channels=channels, **rows)
    if layer.output == "boxes":
        graph.box_inputs[value.node] = [
            (x, y.clone()) for x, y in zip(inputs, tensors, strict=False)
        ]
    if layer.window is not None and layer.reference is None:
        graph.remember_window(value, layer.window, sites[0])
    return value


def _is_first_to_make(graph: Recorder, window: Window | None, inputs: Sites, made: Sites) -> bool:
    """Whether a layer was given the voxels that it would make, and no earlier node has them."""
    origin = made.origin
    if window is None or origin is None or graph.has_node_on(made):
        return False
    if window.by_cells and origin.window.by_cells:
        is_alike = window.stride == origin.window.stride
    else:
        is_alike = window[:6] == origin.window[:6]
    return is_alike and origin.inputs.is_same(inputs)


def _stored(layer: Layer, role: str, values: Any) -> Any:
    shape = layer.parameters[role]
    if role == "weight" and layer.options.get("out_first"):
        values = values.reshape(shape[-1], math.prod(shape[:-1])).T
    if role == "weight" and layer.options.get("first_axis_fastest"):
        *size, inputs, outputs = shape
        axes = range(len(size))
        return values.reshape(*size[::-1], inputs, outputs).movedim([*axes], [*axes[::-1]])
    return values.reshape(shape)


def _move_channels(graph: Recorder, _result: Tensor, dense: Tensor, to_front: bool) -> Value:
    x = graph.value(dense)
    if not x.is_dense or x.channels_first == to_front:
        raise Unsupported("its input must come from `dense()`, with the same layout")
    return replace(x, channels_first=to_front)


RULES: dict[Callable[..., Any], Callable[..., Value]] = {
    run_layer: _layer,
    layers.move_channels: _move_channels,
}
