"""The layers, as functions of features and voxels."""

import functools
import math
from itertools import compress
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
GLOBAL_SUM_POOL = Layer("global_sum_pool", output="batches")
_BROADCAST = Layer("broadcast", inputs=("batches",), reference="onto")


def window_attributes(window: Window, has_rule: bool = True) -> dict[str, Any]:
    taps = {"size": window.size, "taps": window.taps} if window.taps else {}
    if window.kind == "submanifold":
        return {"dilation": window.dilation, **taps}
    steps = {"stride": window.stride, "padding": window.padding, "dilation": window.dilation}
    return {**steps, **taps, **({"rule": "cells"} if window.by_cells and has_rule else {})}


def describe_conv(
    module: Any, window: Window | None, allow_tf32: bool, out_first: bool, reference: str | None
) -> tuple[Layer, Tensors]:
    """The layer and the parameters of a module that has `out_channels` and `groups`.

    Without a window, each row is its own only neighbour. With `out_first` the weight's elements
    run [out, taps, in] rather than [taps, in, out]. The reference "onto" gives the layer its output
    voxels, and "from" makes it the inverse of a layer with this window on those voxels."""
    weight, bias = weight_and_bias(module)
    sizes = weight.numel(), module.out_channels, module.groups, bias is not None
    layer = conv_layer(window, sizes, allow_tf32, out_first, reference)
    return layer, (weight,) if bias is None else (weight, bias)


@functools.cache
def conv_layer(
    window: Window | None, sizes: Any, allow_tf32: bool, out_first: bool, reference: str | None
) -> Layer:
    """`sizes` is the weight's elements, the output channels, the groups, and if there is a bias."""
    weight_size, out_channels, groups, has_bias = sizes
    size = () if window is None else (len(window.taps),) if window.taps else window.size
    shapes = {"weight": (*size, weight_size // (math.prod(size) * out_channels), out_channels)}
    shapes |= {"bias": (out_channels,)} if has_bias else {}
    attributes = {"groups": int(groups)} if groups > 1 else {}
    options: dict[str, Any] = {"out_first": bool(out_first), "allow_tf32": bool(allow_tf32)}
    if window is None:
        return Layer("linear", attributes, shapes, options=options, inputs=("points",))
    options |= {"first_axis_fastest": True} if window.first_axis_fastest else {}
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


@functools.cache
def _pool_layer_onto(op: str, window: Window) -> Layer:
    attributes = {"size": window.size, **window_attributes(window, has_rule=False)}
    return Layer(op, attributes, window=window, reference="onto")


def pool_onto(op: str, window: Window, features: Tensor, sites: Sites, target: Sites) -> Tensor:
    return run_layer(features, _pool_layer_onto(op, window), (sites, target), (None,))[0][0]


def describe_batch_norm(norm: Any, channels: int) -> tuple[Layer, Tensors, Tensors] | None:
    """The layer, the parameters and the buffers of an `nn.BatchNorm1d`, if a program can run it."""
    buffers, training = norm._buffers, norm.training
    if len(buffers) != 3 or norm.momentum is None:
        return None
    mean = variance = seen = None
    if not training or norm.track_running_stats:
        mean, variance = buffers["running_mean"], buffers["running_var"]
        seen = buffers["num_batches_tracked"] if training else None
    # `Module.type` converts the count too.
    if seen is not None and (seen.dtype is not torch.int64 or seen.ndim != 0):
        return None
    weight, bias = weight_and_bias(norm)
    has: tuple[bool, ...] = weight is not None, bias is not None
    has += mean is not None, variance is not None, seen is not None
    layer = _batch_norm_layer(channels, training, float(norm.momentum), float(norm.eps), has)
    if has == (True, True, True, True, training):
        return layer, (weight, bias), (mean, variance, seen) if training else (mean, variance)
    used = tuple(compress((mean, variance, seen), has[2:]))
    return layer, tuple(compress((weight, bias), has)), used


@functools.lru_cache(1024)
def _batch_norm_layer(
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


def broadcast(values: Tensor, sites: Sites) -> Tensor:
    """Gives each voxel its batch's row of `values`."""
    return run_layer(values, _BROADCAST, (None, sites), (None,))[0][0]


@functools.lru_cache(256)
def _instance_norm_layer(groups: int, epsilon: float) -> Layer:
    return Layer("instance_norm", {"groups": groups, "epsilon": epsilon})


def instance_norm(features: Tensor, sites: Sites, groups: int, epsilon: float) -> Tensor:
    """Standardizes each group of channels over each batch's voxels."""
    return apply(_instance_norm_layer(groups, epsilon), features, sites)[0]


def gather_rows(features: Tensor, index: Tensor, weights: Tensor | None = None) -> Tensor:
    """Row i is the sum over k of `weights[i, k] * features[index[i, k]]`. An index that names no
    row adds nothing. The weights get no gradient."""
    others = index, None if weights is None else weights.detach()
    return run_layer(features, points_layer("gather_rows", 3), (None,) * 3, others)[0][0]


def scatter_rows(
    features: Tensor, index: Tensor, count: int, weights: Tensor | None = None, pooling: str = "sum"
) -> Tensor:
    """The transpose of `gather_rows`, onto `count` rows. It may take the "average" or the "max"."""
    others = index, None if weights is None else weights.detach(), index.new_empty(count, 0)
    layer = points_layer("scatter_rows", 4, pooling=pooling)
    return run_layer(features, layer, (None,) * 4, others)[0][0]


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
