"""The layers, as functions of features and voxels."""

import functools
import math
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled
from torch.overrides import handle_torch_function, has_torch_function_unary

from pumice._engine.autograd import Tensors, run_layer
from pumice._engine.dispatch import weight_and_bias
from pumice._engine.graph import Layer, Rows
from pumice._engine.sites import Origin, Sites, Window

RELU = Layer("relu", inputs=("points",))
ADD = Layer("add", inputs=("points", "points"))
_MERGE = Layer("add", inputs=("voxels", "voxels"), makes_voxels=True)
PRUNE = Layer("prune", inputs=("voxels", "points"), makes_voxels=True)
_TO_DENSE = Layer("to_dense", output="dense")
_FROM_DENSE = Layer("from_dense", inputs=("dense",), makes_voxels=True)
GLOBAL_MAX_POOL = Layer("global_max_pool", output="batches")
GLOBAL_AVERAGE_POOL = Layer("global_average_pool", output="batches")


def window_attributes(window: Window, has_rule: bool = True) -> dict[str, Any]:
    if window.kind == "submanifold":
        return {"dilation": window.dilation}
    steps = {"stride": window.stride, "padding": window.padding, "dilation": window.dilation}
    return {**steps, "rule": "cells"} if window.by_cells and has_rule else steps


def describe_conv(
    module: Any, window: Window | None, allow_tf32: bool, out_first: bool, reference: str | None
) -> tuple[Layer, Tensors]:
    """The layer and the parameters of a module that has `out_channels` and `groups`.

    Without a window, each row is its own only neighbour. With `out_first` the weight's elements
    run [out, taps, in] rather than [taps, in, out]. The reference "onto" gives the layer its output
    voxels, and "from" makes it the inverse of a layer with this window on those voxels."""
    weight, bias = weight_and_bias(module)
    sizes = weight.numel(), module.out_channels, module.groups, bias is not None
    layer = _conv_layer(window, sizes, allow_tf32, out_first, reference)
    return layer, (weight,) if bias is None else (weight, bias)


@functools.cache
def _conv_layer(
    window: Window | None, sizes: Any, allow_tf32: bool, out_first: bool, reference: str | None
) -> Layer:
    weight_size, out_channels, groups, has_bias = sizes
    size = () if window is None else window.size
    shapes = {"weight": (*size, weight_size // (math.prod(size) * out_channels), out_channels)}
    shapes |= {"bias": (out_channels,)} if has_bias else {}
    attributes = {"groups": int(groups)} if groups > 1 else {}
    options: dict[str, Any] = {"out_first": bool(out_first), "allow_tf32": bool(allow_tf32)}
    if window is None:
        return Layer("linear", attributes, shapes, options=options, inputs=("points",))
    op, geometry = f"{window.kind}_conv", window_attributes(window, reference != "onto")
    if reference == "from":
        op, geometry, options = "inverse_conv", {}, {**options, **geometry, "undoes": window.kind}
    return Layer(
        op,
        attributes | geometry,
        shapes,
        options=options,
        window=window,
        makes_voxels=reference is None and window.kind != "submanifold",
        reference=reference,
    )


@functools.cache
def pool_layer(op: str, window: Window) -> Layer:
    keeps_voxels = window.kind == "submanifold"
    return Layer(
        op,
        {"size": window.size, **window_attributes(window)},
        options={"submanifold": keeps_voxels},
        window=window,
        makes_voxels=not keeps_voxels,
        is_in_files=not keeps_voxels,
    )


@functools.lru_cache(1024)
def batch_norm_layer(
    channels: int, training: bool, momentum: float, eps: float, has: tuple[bool, ...]
) -> Layer:
    """`has` says which of its five tensors the norm uses."""
    roles = "weight", "bias", "running_mean", "running_var", "num_batches_tracked"
    every = zip(roles, [(channels,)] * 4 + [()], has, strict=True)
    shapes: dict[str, tuple[int, ...]] = {role: shape for role, shape, is_used in every if is_used}
    parameters = {role: shapes.pop(role) for role in ("weight", "bias") if role in shapes}
    options = {"training": bool(training) or "running_mean" not in shapes, "momentum": momentum}
    return Layer("batch_norm", {"epsilon": eps}, parameters, shapes, options, ("points",))


def autocast_dtype(features: Tensor) -> torch.dtype | None:
    device = "cuda" if features.is_cuda else "cpu"
    if not torch.is_autocast_enabled(device):
        return None
    is_eligible = features.is_floating_point() and features.dtype != torch.float64
    return torch.get_autocast_dtype(device) if is_eligible else None


def check_inverse(origin: Origin, size: tuple[int, ...]) -> None:
    if size != origin.window.size:
        raise ValueError(
            f"an inverse convolution of size {size} cannot undo a layer of size "
            f"{origin.window.size}; the sizes must match"
        )


def convolve(
    features: Tensor, layer: Layer, parameters: Tensors, sites: Sites | None, target: Sites | None
) -> tuple[Tensor, Any]:
    """`target` is the voxels that the layer's reference names."""
    casts = _is_any_autocast_enabled()
    needs_more = casts or target or layer.makes_voxels or is_grad_enabled()
    if not needs_more and not has_torch_function_unary(features):
        # This skips two Python calls, which show in a small layer's time.
        core = layer.program.core
        return core.forward((features, *parameters), (), [sites], None, False, False)[0][0], sites
    dtype = autocast_dtype(features) if casts else None
    if dtype is not None and features.dtype != dtype:
        features = features.to(dtype)
    grids, others = ((sites, target), (None, *parameters)) if target else ((sites,), parameters)
    outputs, sites = run_layer(features, layer, grids, others, None, dtype is not None)
    return outputs[0], sites


def apply(
    layer: Layer, features: Tensor, sites: Sites | None, batches: int | None = None
) -> tuple[Tensor, Any]:
    """Runs a layer that has one input, one output and no parameters."""
    outputs, sites = run_layer(features, layer, (sites,), (), batches)
    return outputs[0], sites


def prune(features: Tensor, sites: Sites, keep: Tensor) -> tuple[Tensor, Sites]:
    outputs, kept = run_layer(features, PRUNE, (sites, None), (keep,))
    return outputs[0], kept


def merge(
    first: Tensor, first_sites: Sites, second: Tensor, second_sites: Sites
) -> tuple[Tensor, Sites]:
    """The sum on the union of the voxels."""
    dtype = torch.promote_types(first.dtype, second.dtype)
    sites = first_sites, second_sites
    outputs, union = run_layer(first.to(dtype), _MERGE, sites, (second.to(dtype),))
    return outputs[0], union


def move_channels(dense: Tensor, to_front: bool) -> Tensor:
    if has_torch_function_unary(dense):  # This shows it to `export` as one op.
        return handle_torch_function(move_channels, (dense,), dense, to_front)
    return dense.movedim(-1, 1).contiguous() if to_front else dense.movedim(1, -1)


def to_dense(features: Tensor, sites: Sites, batches: int, channels_first: bool) -> Tensor:
    dense = apply(_TO_DENSE, features, sites, batches)[0]
    return move_channels(dense, True) if channels_first else dense


def from_dense(dense: Tensor, channels_first: bool) -> tuple[Tensor, Sites]:
    return apply(_FROM_DENSE, move_channels(dense, False) if channels_first else dense, None)


@functools.lru_cache(256)
def points_layer(op: str, inputs: int, gives_voxels: bool = False, **options: Any) -> Layer:
    """A layer on plain tensors, which a model file cannot hold. One that gives voxels also gives
    each point's row."""
    rows: Rows = "points"
    return Layer(
        op,
        options=options,
        inputs=(rows,) * inputs,
        output="voxels" if gives_voxels else "points",
        output_count=2 if gives_voxels else 1,
        makes_voxels=gives_voxels,
        is_in_files=False,
    )
