"""Runs a program as one op of autograd's."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, is_grad_enabled, nn
from torch.autograd.function import Function, once_differentiable
from torch.overrides import handle_torch_function, has_torch_function_unary

from pumice._engine.graph import Layer, Program
from pumice._engine.sites import Origin, Sites

Tensors: TypeAlias = tuple[Tensor | None, ...]
Grids: TypeAlias = list[Any]


def run(
    program: Program,
    tensors: Tensors,
    buffers: Tensors,
    grids: Grids,
    batches: int | None = None,
    casts_weights: bool = False,
) -> Sequence[Tensor]:
    """`tensors` are the inputs and then the parameters. `grids` has each input's Sites or None, and
    gets those that the program makes."""
    outputs: Sequence[Tensor]
    if is_grad_enabled():
        *outputs, made = _apply(Run, (program, (buffers, grids, batches, casts_weights)), *tensors)
    else:
        outputs, made = program.core.forward(tensors, buffers, grids, batches, casts_weights, False)
    if made:
        for coordinates, (source, window) in zip(made, program.origins, strict=True):
            grids.append(Sites(coordinates, window and Origin(grids[source], window)))
    return outputs


def run_layer(
    first: Tensor,
    layer: Layer,
    sites: tuple[Sites | None, ...],
    others: Tensors = (),
    batches: int | None = None,
    casts_weights: bool = False,
) -> tuple[Sequence[Tensor], Any]:
    """Returns the layer's outputs, and the first one's Sites. `sites` has those of each input, and
    `others` the other inputs and then the parameters. A reference is one more input, without a
    tensor."""
    if has_torch_function_unary(first):  # This shows the layer to `export` as one op.
        arguments = first, layer, sites, others, batches, casts_weights
        return handle_torch_function(run_layer, (first,), *arguments)
    program, tensors, grids = layer.program, (first, *others), [*sites]
    return run(program, tensors, (), grids, batches, casts_weights), grids[program.result_grid]


def _apply(function: type[Function], *args: Any) -> Any:
    if torch._C._are_functorch_transforms_active():
        return function.apply(*args)  # type: ignore[no-untyped-call]
    # What Function adds to its base serves those transforms alone, and visits every argument.
    base: Any = super(Function, function)
    return base.apply(*args)


class Run(Function):
    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Tensor) -> Any:
        ctx.program, (ctx.buffers, grids, _, ctx.casts_weights) = program, settings = call
        outputs, made, *kept = program.core.forward(tensors, *settings, any(ctx.needs_input_grad))
        if kept:
            ctx.tape, ctx.voxels = kept[0], [sites and sites.coordinates for sites in grids] + made
            ctx.save_for_backward(*kept[1])
            if program.results:
                ctx.set_materialize_grads(False)
        return *outputs, made

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Tensors:
        if not is_grad_enabled():
            return _first_gradients(ctx, *gradients)
        if ctx.program.results:
            raise RuntimeError(
                "got create_graph=True, but these fused layers can be differentiated only once; "
                "those of pumice.torch can be differentiated again"
            )
        (layer, *_), *later_steps = ctx.program.steps
        if later_steps or layer.op == "batch_norm":
            return None, *_gradients_layer_by_layer(ctx, gradients[0])
        if layer.is_conv:
            return None, *_conv_gradients(ctx, gradients[0])
        if layer.op == "voxelize":
            return None, _mean_gradient(ctx, gradients[0], layer.options["offsets"]), None, None
        final: Tensors = once_differentiable(_first_gradients)(ctx, *gradients)
        return final


def _first_gradients(ctx: Any, *gradients: Any) -> Tensors:
    saved = list(ctx.saved_tensors)
    # Unless the graph is retained, this lets each layer's memory go before the next is run.
    ctx.maybe_clear_saved_tensors()
    gradients, wanted = gradients[:-1], ctx.needs_input_grad[1:]
    if ctx.program.results and not all(given := tuple(x is not None for x in gradients)):
        # As without fusion, what leads only to unused results gets no gradient.
        wanted = list(map(operator.and_, wanted, ctx.program.find_sources(given)))
        if not any(wanted):
            return (None,) * (1 + len(wanted))
    return None, *ctx.tape.backward(gradients, saved, wanted)


# The rest gives gradients that can be differentiated again, any number of times.


def _gradients_layer_by_layer(ctx: Any, gradient: Tensor) -> Tensors:
    """Runs the convolutions again one by one, and the other layers as PyTorch's own."""
    program, wanted = ctx.program, ctx.needs_input_grad[1:]
    # Views, so that a parameter that is used twice gets each share once.
    tensors = [None if x is None else x.view_as(x) for x in ctx.saved_tensors[: len(wanted)]]
    grids = [voxels and Sites(voxels) for voxels in ctx.voxels]
    parameters, buffers = iter(tensors[program.input_count :]), iter(ctx.buffers)
    values: list[Any] = tensors[:1]
    for layer, inputs, reference, _ in program.steps:
        x = values[inputs[0]]
        own: Any = {role: next(parameters) for role in layer.parameters}
        if layer.is_conv:
            sources = inputs if reference is None else (*inputs, reference)
            sites = tuple(grids[program.grid_of[source]] for source in sources)
            others = (None,) * (len(sites) - 1) + tuple(own.values())
            x = run_layer(x, layer, sites, others, None, ctx.casts_weights)[0][0]
        elif layer.op == "batch_norm":
            running, training = [next(buffers) for _ in layer.buffers], layer.options["training"]
            mean, variance = (None, None) if training else running
            epsilon = layer.attributes["epsilon"]
            x = nn.functional.batch_norm(x, mean, variance, **own, training=training, eps=epsilon)
        else:
            x = x.relu() if layer.op == "relu" else x + values[inputs[1]]
        values.append(x)
    chosen: list[Any] = [x for x, is_wanted in zip(tensors, wanted, strict=True) if is_wanted]
    found = iter(torch.autograd.grad(values[-1], chosen, gradient, create_graph=True))
    return tuple(next(found) if is_wanted else None for is_wanted in wanted)


def _mean_gradient(ctx: Any, gradient: Tensor, has_offsets: bool) -> Tensor:
    # Points without a voxel share a first row of zeros.
    rows = ctx.saved_tensors[-1] + 1
    first = ctx.voxels[-1].dims if has_offsets else 0
    padded = nn.functional.pad(gradient[:, first:], (0, 0, 1, 0))
    return padded[rows] / torch.bincount(rows)[rows, None]


def _conv_gradients(ctx: Any, gradient: Tensor) -> Tensors:
    program, tape, casts_weights = ctx.program, ctx.tape, ctx.casts_weights
    count, saved = program.input_count, ctx.saved_tensors
    features, (weight, *bias, _) = saved[0], saved[count:]
    no_bias = [torch.zeros_like(values) for values in bias]

    def arguments(features: Any, weight: Any, bias: Sequence[Any]) -> Tensors:
        return features, *[None] * (count - 1), weight, *bias

    def convolve(features: Tensor, weight: Tensor) -> Tensor:
        tensors = arguments(features, weight, no_bias)
        return run(program, tensors, (), grids[:count], None, casts_weights)[0]

    def differentiate(features: Tensor, weight: Tensor, gradient: Tensor) -> Tensors:
        kept = [*arguments(features, weight, no_bias), None]
        wanted = [part is not None for part in arguments(features, weight, [None] * len(bias))]
        found = tape.backward((gradient,), kept, wanted)
        return found[0], found[count]

    grids = [voxels and Sites(voxels) for voxels in ctx.voxels]
    both = _apply(ConvGradients, features, weight, gradient, convolve, differentiate)
    return arguments(both[0], both[1], [gradient.sum(0).view_as(each) for each in bias])


class ConvGradients(Function):
    """The gradients of the features and of the weight. The sum that both come from is linear in
    each of the three arguments, so its derivatives of any order are these and the convolution."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, gradient: Tensor, *ways: Any) -> Any:
        ctx.save_for_backward(features, weight, gradient)
        ctx.ways = _, differentiate = ways
        return differentiate(features, weight, gradient)

    @staticmethod
    def backward(ctx: Any, of_features: Tensor, of_weight: Tensor) -> Tensors:
        features, weight, gradient = ctx.saved_tensors
        convolve = ctx.ways[0]
        crossed = _apply(ConvGradients, of_features, of_weight, gradient, *ctx.ways)
        return *crossed, convolve(of_features, weight) + convolve(features, of_weight), None, None
